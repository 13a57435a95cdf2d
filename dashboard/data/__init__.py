"""What the pages are made from. Nothing here draws."""
