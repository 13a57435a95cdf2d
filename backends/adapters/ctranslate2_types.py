"""The arithmetic that CTranslate2 has on this processor."""

from __future__ import annotations

import ctranslate2

from ..errors import Unsupported


def require_compute_type(compute_type: str) -> None:
    """Raises Unsupported for one that the processor lacks, which CTranslate2 would refuse as it loads a model."""
    supported = ctranslate2.get_supported_compute_types("cpu")
    if compute_type not in supported:
        raise Unsupported(f"CTranslate2 has no {compute_type} on this processor; it has {', '.join(sorted(supported))}")
