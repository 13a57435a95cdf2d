"""Rivals: other accounts of how some tokens came about. One that fits far better is a finding, and its cause.

table.py names them. rescoring.py, feeding.py, searching.py and drawing.py work out what each would have chosen, and
contest.py compares that with what the target chose.
"""
