"""The detections of many images."""

from kdet.inference.detections import Detections


class Results(list[Detections]):
    """A list with one `Detections` an image."""
