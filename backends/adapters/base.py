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
    hooked = True  # False once a hook has failed in a plain call; `decode` then makes plain calls without hooks
    processor: Processor  # set only if the host's `Launch.processes` is true
    packages: dict[str, str] = {}  # module → package, for packages that it runs on and versions.py does not list
    repeated: list[Output] = []  # outputs that differed when instruction counting made the last decode run twice

    @abstractmethod
    def check(self, request: Request) -> None:
        """Raises Unsupported for anything in the request that would otherwise be silently ignored."""

    @abstractmethod
    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        """Returns one output for each item of the request."""

    def clock(self) -> Clock:
        return Clock()

    def peak_memory(self) -> int | None:
        """Peak resident bytes during the latest decode."""
        return peak_memory()

    def peak_gpu_memory(self) -> int | None:
        """Peak GPU bytes since this was last called, or None if the runtime cannot measure that."""
        return None

    def nodes(self) -> dict[str, dict[str, int]]:
        """Counts of executed nodes by device and op, for a runtime that assigns nodes to devices itself."""
        return {}

    def encode(self, request: Request) -> list[np.ndarray]:
        raise Unsupported("this backend cannot hand its encoder's output to another")

    def heard(self) -> list[dict[str, Any] | None]:
        """For each clip of the last decode, the features from the runtime's own front end, if they were observed."""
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
