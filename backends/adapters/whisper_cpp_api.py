"""whisper.cpp's C interface, in the library that pywhispercpp loads. Its bindings hide a window's scores."""

from __future__ import annotations

import ctypes
import math
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import _pywhispercpp
import numpy as np

from ..errors import Refused, Unsupported
from ..settings import require_known

LIBRARY = ctypes.CDLL(_pywhispercpp.__file__)
GREEDY, BEAM_SEARCH = 0, 1
MEL_BINS = (80, 128)
STATE_HEAD_BYTES = 1024  # the fields that describe the features lie within this many bytes of the state's start
TAKES: dict[Any, tuple[type, ...]] = {c_bool: (bool,), c_int: (int,), c_float: (int, float), c_char_p: (str,)}


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Token(Structure):
    _fields_ = _fields((c_int, "id tid"), (c_float, "p plog pt ptsum"), (c_int64, "t0 t1 t_dtw"), (c_float, "vlen"))


class ContextSettings(Structure):
    """whisper_context_params with spare room at the end, which is harmless in an argument or a result."""

    _fields_ = _fields((c_bool, "use_gpu flash_attn"), (c_int, "gpu_device"), (c_int64 * 32, "unread"))


class VadSettings(Structure):
    _fields_ = _fields(
        *((c_float, "threshold"), (c_int, "min_speech_duration_ms min_silence_duration_ms")),
        *((c_float, "max_speech_duration_s"), (c_int, "speech_pad_ms"), (c_float, "samples_overlap")),
    )


# Each takes the context and the state first, and a pointer of the caller's last.
OnProgress = CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_void_p)
OnEncoder = CFUNCTYPE(c_bool, c_void_p, c_void_p, c_void_p)
OnLogits = CFUNCTYPE(None, c_void_p, c_void_p, POINTER(Token), c_int, POINTER(c_float), c_void_p)
OnComputed = CFUNCTYPE(c_bool, c_void_p)


@cache
def _parameters_type(can_carry: bool) -> type[Structure]:
    has_vad = hasattr(LIBRARY, "whisper_vad_default_params")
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
        *((c_void_p, "grammar"), (c_size_t, "grammar_size grammar_start"), (c_float, "grammar_penalty")),
        *([(c_bool, "vad"), (c_char_p, "vad_model_path"), (VadSettings, "vad_params")] if has_vad else []),
        (c_int64 * 32, "unread"),
    )
    return type("Parameters", (Structure,), {"_fields_": fields})


def function(name: str, result: Any, *arguments: Any) -> Any:
    found = LIBRARY[f"whisper_{name}"]
    found.restype, found.argtypes = result, arguments
    return found


def load(path: bytes, given: dict[str, Any]) -> int | None:
    """The context, or None if the file is refused."""
    settings = function("context_default_params", ContextSettings)()
    assign(settings, given)
    return function("init_from_file_with_params", c_void_p, c_char_p, ContextSettings)(path, settings)


def default_parameters(beams: bool) -> Any:
    """The default whisper_full_params. Layouts differ by release, so we pick the one showing the documented values."""
    for can_carry in (True, False):
        found = function("full_default_params", _parameters_type(can_carry), c_int)(BEAM_SEARCH if beams else GREEDY)
        shown = found.max_initial_ts, found.length_penalty, found.entropy_thold, found.patience
        if all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(shown, (1, -1, 2.4, -1), strict=True)):
            return found
    raise Unsupported("this release of whisper.cpp has a layout of whisper_full_params that decodebench does not know")


def settable(kind: type[Structure]) -> dict[str, Any]:
    """The fields that a suite can give a value, with their types."""
    return {name: own for name, own, *_ in kind._fields_ if own in (c_bool, c_int, c_float, c_char_p, VadSettings)}


def assign(struct: Structure, given: dict[str, Any]) -> None:
    fields = settable(type(struct))
    require_known(given, fields, "this release of whisper.cpp")
    for name, value in given.items():
        if fields[name] is VadSettings and isinstance(value, dict):
            assign(getattr(struct, name), value)
        elif type(value) in TAKES.get(fields[name], ()):
            setattr(struct, name, value.encode() if isinstance(value, str) else value)
        else:
            raise Refused(f"whisper.cpp's {name} cannot be {value!r}")


def features_in(state: int, frames: int) -> np.ndarray | None:
    """Finds the mel features, which no function returns, in the state: three counts (two known), then a vector."""
    counts = np.ctypeslib.as_array((c_int * (STATE_HEAD_BYTES // 4)).from_address(state))
    for at in range(0, len(counts) - 8, 2):
        width, own_frames, bins = counts[at : at + 3].tolist()
        start, end = counts[at + 4 : at + 8].view(np.uint64).tolist()
        if own_frames == frames and bins in MEL_BINS and width > frames and end - start == 4 * width * bins:
            return np.array((c_float * (width * bins)).from_address(start)).reshape(bins, width)
    return None
