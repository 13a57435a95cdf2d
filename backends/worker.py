"""The worker loop: one reply to each message, until stdin closes."""

from __future__ import annotations

import faulthandler
import importlib
import os
import platform
import runpy
import signal
import sys
import traceback
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from time import perf_counter
from typing import Any

from . import frames, front_end, measure, processing
from .adapters.base import Adapter
from .errors import CannotMeasure, CannotWatch, Fault, Refused, Unavailable, Unsupported, describe
from .instructions import COUNTER
from .request import Request
from .versions import imported_versions
from .watching import Watch


def resolve(name: str) -> Any:
    """`module:function` within this package, or `file.py:function`."""
    where, function = name.rsplit(":", 1)
    if where.endswith(".py"):
        return runpy.run_path(where)[function]
    return getattr(importlib.import_module(f"{__package__}.{where}"), function)


class Session:
    """Each public method is a message that the host may send."""

    adapter: Adapter
    _adapter_class: Any = Adapter

    def __init__(self) -> None:
        self._modules_at_start = set(sys.modules)

    def hello(self) -> dict[str, Any]:
        return {"arch": platform.machine(), "python": platform.python_version(), "pid": os.getpid()}

    def task(self, name: str, arguments: dict[str, Any]) -> Any:
        return resolve(name)(**arguments)

    def watch(self) -> None:
        self._watch = Watch()

    def touched(self) -> dict[str, Any]:
        return self._watch.news()

    def prepare(self, adapter: str) -> None:
        """Import the framework apart from loading, so that a broken environment is not taken for a broken file."""
        self._adapter_class = resolve(adapter)

    def load(self, settings: dict[str, Any]) -> dict[str, Any]:
        start = perf_counter()
        self.adapter = self._adapter_class(**settings)
        facts = {name: getattr(self.adapter, name) for name in ("device", "own_loop", "long_form", "arithmetic")}
        return {"load_s": perf_counter() - start, "load_memory": self.adapter.peak_memory(), **facts}

    def versions(self, also: Sequence[str] | None = ()) -> dict[str, str]:
        """Of the libraries that were imported, and of those packages in `also`, or with None of all."""
        libraries = imported_versions(self._adapter_class.packages)
        if also is not None and set(also) <= libraries.keys():
            return libraries
        others = self._imported.versions()
        return {name: others[name] for name in sorted(others) if also is None or name in also} | libraries

    @cached_property
    def _imported(self) -> Any:
        from .distributions import Imported  # slow to import under emulation

        return Imported(self._modules_at_start)

    def encode(self, request: dict[str, Any]) -> Any:
        return self.adapter.encode(self._accepted(request))

    def trace(self, request: dict[str, Any], along: list[list[int]] | None = None) -> dict[str, Any]:
        COUNTER.reset()
        reply = measure.trace(self.adapter, self._accepted(request), along)
        if COUNTER.active:
            reply["seconds"] -= COUNTER.repeats_s
            reply |= {"instructions": COUNTER.parts, "repeated": [asdict(each) for each in self.adapter.repeated]}
        return reply

    def time(self, request: dict[str, Any]) -> dict[str, Any]:
        return measure.time(self.adapter, self._accepted(request))

    def described(self, request: dict[str, Any]) -> dict[str, Any] | None:
        return self.adapter.described(self._accepted(request))

    def heard(self, request: dict[str, Any]) -> list[dict[str, Any] | None]:
        return self.adapter.heard()

    def replay(self, request: dict[str, Any], outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return self.adapter.replay(self._accepted(request), outputs)  # type: ignore[attr-defined]

    def searches(self, request: dict[str, Any], changes: list[dict[str, Any]], **arguments: Any) -> list[Any]:
        requests = [self._accepted(request | each) for each in changes]
        return self.adapter.searches(requests, **arguments)  # type: ignore[attr-defined]

    def ranges(self, request: dict[str, Any], outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return self.adapter.ranges(self._accepted(request), outputs)  # type: ignore[attr-defined]

    def as_twin(
        self, precision: str, weights: str | None, altered: dict[str, Any], call: str | None, **arguments: Any
    ) -> Any:
        """Another of the reference's messages, answered by a twin. Without one, what it found in the weights."""
        reference: Any = self.adapter
        if call is None:
            return reference.twin(precision, weights).facts()
        return reference.as_twin(precision, weights, altered, lambda: getattr(self, call)(**arguments))

    def features(self, path: str, audio: Any, sample_rate: int) -> Any:
        return front_end.features(path, audio, sample_rate)

    def process(self, request: dict[str, Any], step: str) -> dict[str, Any]:
        return processing.process(self.adapter.processor, step, *request["prompts"])

    def _accepted(self, message: dict[str, Any]) -> Request:
        request = Request.parse(message)
        self.adapter.check(request)
        return request


def answer(session: Session, message: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"result": getattr(session, message.pop("op"))(**message)}
    except Unsupported as error:
        kind = {Refused: "refused", Unavailable: "unavailable"}.get(type(error), "unsupported")
        return {"failure": kind, "message": str(error)}
    except Fault as error:
        return {"failure": "fault", "message": str(error)}
    except CannotWatch as error:
        return {"failure": "hook", "message": str(error)}
    except CannotMeasure as error:
        return {"failure": "error", "message": str(error)}
    except Exception as error:
        traceback.print_exc()
        return {"failure": "error", "message": describe(error)}


def _guard_process_group() -> None:
    """A killed host takes this process with it. A watcher then ends whatever the code under test had started."""
    if os.getpgrp() != os.getpid():
        return
    closed_at_death, held = os.pipe()
    if os.fork() == 0:
        os.close(held)
        os.read(closed_at_death, 1)
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    _guard_process_group()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports its start before any call can forbid that
    # Frames travel on private duplicates, so that what a library prints or reads cannot touch them.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    session = Session()
    frames.write(outgoing, {"result": session.hello()})
    while True:
        try:
            message = frames.read(incoming)
        except EOFError:
            return
        reply = answer(session, message)
        sys.stdout.flush()
        frames.write(outgoing, reply)
