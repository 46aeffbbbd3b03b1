"""Speed beside other libraries. Run each as a module: `python -m benchmarks.pipeline`."""
