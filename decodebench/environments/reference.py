"""The reference's environment."""

from ..errors import CannotMeasure
from ..plan import Pins, ReferencePlan
from . import requirements
from .installs import Environment, default_pins, ensure, named_pins, resolve
from .interpreters import contents_of, existing, require_pins


def for_reference(plan: ReferencePlan, cuda: bool) -> Environment:
    if plan.python is None:
        return ensure("reference", extra=plan.pins, cuda=cuda)
    environment = existing(plan.python)
    if missing := sorted(_libraries().keys() - contents_of(environment).libraries):
        raise CannotMeasure(f"the reference's interpreter has no {' or '.join(missing)}; install that there")
    whose = "the reference's interpreter"
    if plan.accepted:
        whose += f", to which {plan.accepted_name} applies until `decodebench accept` is run with it,"
    require_pins(environment, plan.pins, whose)
    return environment


def reference_key(plan: ReferencePlan, cuda: bool) -> str:
    """The key of the reference's environment. Nothing is installed."""
    return (for_reference(plan, cuda) if plan.python else resolve("reference", {}, plan.pins, cuda)).key


def reference_pins(plan: ReferencePlan, cuda: bool) -> list[str]:
    """The reference's exact pins, without the machine-specific parts: torch's build, and its CUDA libraries."""
    if plan.python:
        versions = contents_of(for_reference(plan, cuda)).versions
        exact = {package: f"{package}=={version}" for package, version in versions.items()}
        named = _libraries() | plan.pins
    else:
        exact, named = resolve("reference", {}, plan.pins, cuda).pins, default_pins("reference") | plan.pins
    return sorted(pin.partition("+")[0] if "==" in pin else pin for name, pin in exact.items() if name in named)


def without_dependencies(lock: Pins, wanted: Pins) -> Pins:
    """The pins of `lock` that a user's interpreter must meet: the reference's libraries, and the suite's `wanted`."""
    return {package: pin for package, pin in lock.items() if package in _libraries() | wanted}


def _libraries() -> Pins:
    """The pins of the packages whose release decides what the reference computes."""
    return {package: pin for package, pin in named_pins("reference").items() if requirements.exact_version(pin)}
