"""What runs inside the environment under test. Imports are relative, since workers load this folder by path."""
