"""For each cell, the count of each kind of finding and whether it went unmeasured; and the count of failing cells."""

from . import _cells

globals().update(_cells.classes(__name__))
