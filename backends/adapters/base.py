"""What a worker needs of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..clock import Clock, peak_memory
from ..errors import Unsupported
from ..processing import Processor
from ..recorder import Recorder
from ..request import Output, Request


class Adapter(ABC):
    """Constructing one loads the model. Calls into the code under test go inside `under_test()`."""

    device = "cpu"
    # What the runtime says it uses, of "compute", "cache" and "activations": fp32, tf32, fp16, bf16, int8 and so on.
    arithmetic: dict[str, str] = {}
    own_loop = True  # otherwise the host seeks through a clip, and asks for one window at a time
    long_form = False  # its own loop takes clips longer than a window
    hooked = True  # False once a hook has failed in a plain call: from then on, `decode` sets none in those
    processor: Processor  # where the host's launch says so
    packages: dict[str, str] = {}  # module → package, where versions.py does not list one that it runs on
    repeated: list[Output] = []  # of the last decode, if counting made it run twice and the outputs differed

    @abstractmethod
    def check(self, request: Request) -> None:
        """Raise Unsupported for anything that would otherwise be dropped in silence."""

    @abstractmethod
    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        """One output an item."""

    def clock(self) -> Clock:
        return Clock()

    def peak_memory(self) -> int | None:
        """Resident bytes, in the latest decode."""
        return peak_memory()

    def peak_gpu_memory(self) -> int | None:
        """In bytes, since it was last asked for, where the runtime can tell those apart."""
        return None

    def nodes(self) -> dict[str, dict[str, int]]:
        """By device and op, how many nodes computed there. Only for a runtime that may place them itself."""
        return {}

    def encode(self, request: Request) -> list[np.ndarray]:
        raise Unsupported("this backend cannot hand its encoder's output to another")

    def heard(self) -> list[dict[str, Any] | None]:
        """For each clip of the last decode, what a front end of the runtime's own made of it, if that was seen."""
        return []

    def described(self, request: Request) -> dict[str, Any] | None:
        """The arguments of its plain call, for a script that makes the call without decodebench."""
        return None

    def locate(self, request: Request, recorder: Recorder) -> dict[str, Any]:
        """After a traced decode: the `origin` of bad scores, or a `suspect` graph call for the host to examine."""
        return {}


def require_ids(request: Request) -> None:
    if request.feed != "ids":
        raise Unsupported('this target takes token ids, so it cannot honour feed = "embeds"')


def require_plain_feed(request: Request) -> None:
    require_ids(request)
    if not request.attention_mask:
        raise Unsupported("this target always takes a mask, so it cannot honour attention_mask = false")


def require_short(request: Request) -> None:
    if request.is_long:
        raise Unsupported("this target has no long-form loop, so it cannot give timestamps beyond one window")
