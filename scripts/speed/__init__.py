"""The parts of benchmark_speed.py. Files in inside/ run in the environment under test."""
