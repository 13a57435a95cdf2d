"""The pages. Each has a `show(timeline)`, and none imports another."""
