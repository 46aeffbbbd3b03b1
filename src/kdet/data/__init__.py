"""Data sets, their readers, and the batches made from them. Knows no model."""
