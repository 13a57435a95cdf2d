"""The generation options in force. Host and workers share their definition, in backends/decoder/options.py."""

from dataclasses import fields
from typing import Any, Literal

from ..support import bundled
from .record import Record

Dialect = bundled.options.Dialect
Options = bundled.options.Options
# The options that a workload or a checkpoint can set.
OPTION_NAMES = tuple(each.name for each in fields(Options) if each.name != "dialect" and "exclude" not in each.metadata)
OptionSource = Literal["checkpoint", "runtime", "workload", "settings"]


class InForce(Record):
    """An option's value, in transformers' words where it has any for it, and who gave it."""

    value: Any
    source: OptionSource
