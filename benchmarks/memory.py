"""For each cell, the worker's peak resident memory."""

from . import _cells

globals().update(_cells.classes(__name__))
