"""What `benchmark.py` times, and the probes of `ablations.py`."""
