"""Pure functions from evidence to cells."""
