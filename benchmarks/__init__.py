"""Speed, scale and accuracy, measured. `python -m benchmarks --help` lists the parts."""
