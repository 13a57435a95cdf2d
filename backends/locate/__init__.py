"""Find the first op whose output goes bad while a model runs, and say whether a mask caused it."""
