"""The folder that installs kdet, with weights, in a Kaggle kernel without internet."""
