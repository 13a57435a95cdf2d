"""The Streamlit app. It reads the store and computes no verdict.

Files import each other relatively, since this package is `dashboard` in a checkout and `decodebench.dashboard` in a
wheel. Streamlit puts this folder first on `sys.path`, so no file may take the name of a module that others import.
"""
