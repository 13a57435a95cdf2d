"""The reference's environment."""

from ..plan import ReferencePlan
from .installs import Environment, default_pins, ensure, existing, resolve


def for_reference(plan: ReferencePlan, cuda: bool) -> Environment:
    return existing(plan.python) if plan.python else ensure("reference", extra=plan.pins, cuda=cuda)


def reference_key(plan: ReferencePlan, cuda: bool) -> str:
    """The key of that environment. Nothing is installed."""
    return (existing(plan.python) if plan.python else resolve("reference", {}, plan.pins, cuda)).key


def reference_pins(plan: ReferencePlan, cuda: bool) -> list[str]:
    """Exact, but without what ties them to one kind of machine: torch's build, and its CUDA libraries."""
    lock = resolve("reference", {}, plan.pins, cuda)
    named = default_pins("reference") | plan.pins
    return sorted(pin.partition("+")[0] if "==" in pin else pin for name, pin in lock.pins.items() if name in named)
