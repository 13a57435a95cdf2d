"""transformers, made to believe that it runs on an old torch."""

from unittest import mock

from backends.adapters.pytorch_model import load_model


def load_on_old_torch(folder):
    with mock.patch("transformers.utils.import_utils.is_torch_greater_or_equal", return_value=False):
        return str(load_model("opt", folder).dtype)
