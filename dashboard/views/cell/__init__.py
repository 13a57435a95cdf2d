"""The Cell page and its sections."""
