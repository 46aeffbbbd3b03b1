"""Looking a data set over: counts, problems, charts and a gallery."""
