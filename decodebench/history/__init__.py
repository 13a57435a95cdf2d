"""Since when? asv over a repository's commits, a package's releases or a library's checkout, and bisection."""
