"""For each cell, the token error rate against the reference, and WER and CER against transcripts."""

from . import _cells

globals().update(_cells.classes(__name__))
