"""Calls into the locators from within a runtime's environment."""

import importlib


def locate(model_format, path, inputs, signature=None):
    module = importlib.import_module(f"backends.locate.{model_format}_graph")
    try:
        return module.first_bad_op(path, inputs, signature)
    except (RuntimeError, ValueError) as error:
        return {"raised": str(error)}
