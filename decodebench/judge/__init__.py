"""Pure functions from traces to findings."""
