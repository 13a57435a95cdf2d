"""Servers that speak OpenAI's protocol: starting one, asking it, and reading what it says."""
