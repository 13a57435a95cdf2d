"""The asv suite. One `decodebench run` of a commit feeds all of its benchmarks; docs/history.md lists them."""
