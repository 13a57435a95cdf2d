"""From a plan to evidence."""
