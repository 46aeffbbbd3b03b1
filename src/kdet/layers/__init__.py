"""The layers that the detectors are made of."""
