"""For each cell on an emulated ARM core, the instructions that the runtime executed, in total and for each token."""

from . import _cells

globals().update(_cells.classes(__name__))
