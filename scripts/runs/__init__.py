"""The parts of benchmark_runs.py."""
