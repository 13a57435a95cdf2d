"""The templates of a fault's files."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..support.markdown import as_code, as_text
from ..support.text import visible

TEMPLATES = Path(__file__).parent / "templates"
_templates = Environment(
    loader=FileSystemLoader(TEMPLATES),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"repr": repr, "visible": visible, "text": as_text, "code": as_code}


def render(name: str, **facts: Any) -> str:
    return _templates.get_template(f"{name}.jinja").render(facts)
