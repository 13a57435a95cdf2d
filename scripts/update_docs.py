"""Writes the docs' tables of backends and checks from the registries: python -m scripts.update_docs"""

import re
from pathlib import Path

from decodebench.judge.base import CHECKS
from decodebench.targets.base import BACKENDS, Keys

DOCS = Path(__file__).resolve().parents[1] / "docs"


def tables() -> dict[str, dict[str, list[list[str]]]]:
    """By page, and then by the table's header."""
    backends, declared = [], BACKENDS["plugin"].precisions
    for name, backend in BACKENDS.items():
        own_keys = [f"`{key}`" for key in backend.keys_type.model_fields if key not in (*Keys.model_fields, "settings")]
        precisions = (
            "As for `plugin`" if name != "plugin" and backend.precisions == declared else ", ".join(backend.precisions)
        )
        backends.append([f"`{name}`", backend.loop, precisions, ", ".join(own_keys)])
    checks = [
        [f"`{name}`", (check.__doc__ or "").partition("\n")[0].removesuffix(".")] for name, check in CHECKS.items()
    ]
    return {
        "backends.md": {"| Backend | Who runs the loop | Precisions | Its own keys |": backends},
        "judging.md": {"| Check | Passes if |": checks},
    }


def updated_pages() -> dict[Path, str]:
    pages = {}
    for page, own in tables().items():
        text = (DOCS / page).read_text()
        for header, rows in own.items():
            before, _, after = text.partition(f"{header}\n")
            lines = [header, "|" + "---|" * len(rows[0]), *(f"| {' | '.join(row)} |" for row in rows)]
            text = before + "\n".join(lines) + "\n" + re.sub(r"\A(\|.*\n)+", "", after)
        pages[DOCS / page] = text
    return pages


if __name__ == "__main__":
    for path, text in updated_pages().items():
        path.write_text(text)
