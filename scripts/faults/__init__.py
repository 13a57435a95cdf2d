"""The parts of benchmark_faults.py."""
