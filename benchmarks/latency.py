"""For each cell, the total time, the time to the first token, the time a token and the count of forward calls."""

from . import _cells

globals().update(_cells.classes(__name__))
