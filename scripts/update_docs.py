"""Writes the docs' tables of backends, findings and checks from the registries: python -m scripts.update_docs"""

import re
from pathlib import Path

from decodebench.judge.base import CHECKS, finding_kinds
from decodebench.targets.base import BACKENDS, Keys

DOCS = Path(__file__).resolve().parents[1] / "docs"


def tables() -> dict[str, dict[str, list[list[str]]]]:
    """By page, and then by the table's header."""
    backends = []
    for name, backend in BACKENDS.items():
        own_keys = [f"`{key}`" for key in backend.keys_type.model_fields if key not in Keys.model_fields]
        backends.append([f"`{name}`", backend.loop, ", ".join(backend.precisions), ", ".join(own_keys)])
    kinds = [[f"[`{name}`](findings/{name}.md)", kind.meaning] for name, kind in finding_kinds().items()]
    checks = [
        [f"`{name}`", (check.__doc__ or "").partition("\n")[0].removesuffix(".")] for name, check in CHECKS.items()
    ]
    return {
        "backends.md": {"| Backend | Who runs the loop | Precisions | Its own keys |": backends},
        "findings.md": {"| Kind | Meaning |": kinds, "| Check | Passes if |": checks},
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
