"""Resolves a set of generation options for one model and its items."""
