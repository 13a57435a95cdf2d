"""A TFLite target's `settings`: arguments of the interpreter, or with `force_fp16` the CPU's options."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..errors import Refused
from ..settings import attributes_of, member_named, parameters_of, require_known


def release_of(module: Any) -> str:
    package = import_module(module.__name__.partition(".")[0])
    return f"{package.__name__.replace('_', '-')} {package.__version__}"


def interpreter_arguments(module: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Interpreter arguments. TOML gives the resolver type by name, and a delegate as library or [library, options]."""
    if not settings:
        return {}
    require_known(settings, parameters_of(module.Interpreter) - {"model_path", "model_content"}, release_of(module))
    arguments = dict(settings)
    if (name := "experimental_op_resolver_type") in settings:
        arguments[name] = member_named(module.OpResolverType, settings[name], name)
    if (name := "experimental_delegates") in settings:
        try:
            listed = ([each] if isinstance(each, str) else each for each in settings[name])
            arguments[name] = [module.load_delegate(*each) for each in listed]
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise Refused(f"the setting {name} has a delegate that does not load: {error}") from error
    return arguments


def set_cpu_options(options: Any, module: Any, settings: dict[str, Any]) -> None:
    require_known(settings, attributes_of(options), f"the CompiledModel of {release_of(module)}")
    for name, value in settings.items():
        setattr(options, name, value)
