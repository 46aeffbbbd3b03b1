"""Training on several devices or machines, where the number of replicas changes only the speed."""

from kdet.distribute.padding import pad_to_replicas
from kdet.distribute.strategies import auto

__all__ = ["auto", "pad_to_replicas"]
