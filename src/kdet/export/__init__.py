"""Writing a model for another runtime, checking it there, and running it again."""
