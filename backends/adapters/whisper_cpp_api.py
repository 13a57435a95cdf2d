"""whisper.cpp's C interface, in the library that pywhispercpp loads. Its bindings hide a window's scores."""

from __future__ import annotations

import ctypes
import math
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_float, c_int, c_int64, c_void_p
from functools import cache
from typing import Any

import _pywhispercpp

from ..errors import Unsupported

LIBRARY = ctypes.CDLL(_pywhispercpp.__file__)
GREEDY = 0


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Token(Structure):
    _fields_ = _fields((c_int, "id tid"), (c_float, "p plog pt ptsum"), (c_int64, "t0 t1 t_dtw"), (c_float, "vlen"))


class ContextSettings(Structure):
    """A struct that is too long does no harm, as an argument or a result."""

    _fields_ = _fields((c_bool, "use_gpu flash_attn"), (c_int, "gpu_device"), (c_int64 * 32, "unread"))


# Each takes the context and the state first, and a pointer of the caller's last.
OnProgress = CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_void_p)
OnEncoder = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_void_p)
OnLogits = CFUNCTYPE(None, c_void_p, c_void_p, POINTER(Token), c_int, POINTER(c_float), c_void_p)
OnComputed = CFUNCTYPE(c_bool, c_void_p)


@cache
def _settings_type(can_carry: bool) -> type[Structure]:
    fields = _fields(
        (c_int, "strategy n_threads n_max_text_ctx offset_ms duration_ms"),
        (c_bool, "translate no_context no_timestamps single_segment"),
        (c_bool, "print_special print_progress print_realtime print_timestamps token_timestamps"),
        *((c_float, "thold_pt thold_ptsum"), (c_int, "max_len"), (c_bool, "split_on_word"), (c_int, "max_tokens")),
        *((c_bool, "debug_mode"), (c_int, "audio_ctx"), (c_bool, "tdrz_enable")),
        *((c_char_p, "suppress_regex initial_prompt"), (c_bool, "carry_initial_prompt" * can_carry)),
        *((POINTER(c_int), "prompt_tokens"), (c_int, "prompt_n_tokens"), (c_char_p, "language")),
        (c_bool, "detect_language suppress_blank suppress_nst"),
        (c_float, "temperature max_initial_ts length_penalty temperature_inc"),
        (c_float, "entropy_thold logprob_thold no_speech_thold"),
        *((c_int, "best_of beam_size"), (c_float, "patience"), (c_void_p, "on_segment segment_data")),
        *((OnProgress, "on_progress"), (c_void_p, "progress_data")),
        *((OnEncoder, "on_encoder"), (c_void_p, "encoder_data")),
        *((OnComputed, "on_computed"), (c_void_p, "computed_data")),
        *((OnLogits, "on_logits"), (c_void_p, "logits_data")),
        (c_int64 * 32, "unread"),
    )
    return type("Settings", (Structure,), {"_fields_": fields})


def function(name: str, result: Any, *arguments: Any) -> Any:
    found = LIBRARY[f"whisper_{name}"]
    found.restype, found.argtypes = result, arguments
    return found


def default_settings() -> Any:
    """Releases differ in the struct's layout. The right one is that in which the documented defaults show."""
    for can_carry in (True, False):
        settings = function("full_default_params", _settings_type(can_carry), c_int)(GREEDY)
        shown = settings.max_initial_ts, settings.length_penalty, settings.entropy_thold, settings.patience
        if all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(shown, (1, -1, 2.4, -1), strict=True)):
            return settings
    raise Unsupported("this release of whisper.cpp has a layout of whisper_full_params that decodebench does not know")
