"""Finds when a fault began: asv over a repository's commits, a package's releases or its checkout, and bisection."""
