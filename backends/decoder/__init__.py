"""The NumPy decoder that drives exported step graphs."""
