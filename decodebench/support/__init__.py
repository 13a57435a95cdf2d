"""The cache, processes, progress and text. Nothing here knows of decoding."""
