"""The folder of stored runs: its files, the names of runs, merging, and tables."""

from .files import Damaged, Store, read_run

__all__ = ["Damaged", "Store", "read_run"]
