"""Each exporter writes its files into a folder and returns the versions that it imported."""
