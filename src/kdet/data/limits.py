"""Bounds on input, well above real use. Past one, a file is refused before it costs much."""

MAX_FILE_BYTES = 16 * 2**30  # an annotation file; the largest public ones have a few gigabytes
MAX_NESTING = 100  # levels of JSON, XML or YAML; real files have under ten
MAX_BOXES = 100_000  # an image; the densest crowds and aerial scenes have some ten thousand
MAX_PIXELS = 2**30  # an image: 32,768 × 32,768
