"""Speed and quality measured beside other tools. Run each as `python -m benchmarks.NAME`."""
