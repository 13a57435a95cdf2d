"""One adapter a file. Importing one imports its framework."""
