"""The detectors: their settings, losses, steps and loops."""
