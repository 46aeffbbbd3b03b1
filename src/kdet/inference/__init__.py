"""What goes into `detect()` and what comes out."""
