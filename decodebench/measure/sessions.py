"""Runs a launch: a worker that starts on first use, keeps its model loaded, and is restarted if it is lost."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..environments import nvidia
from ..environments.memory import Reservation
from ..environments.workers import START_TIMEOUT_S, Worker, code_digest
from ..errors import CannotMeasure, Fault, Unsupported
from ..support import cache
from ..targets.base import Launch
from . import provenance
from .opens import Opens
from .replies import Replies
from .touched import Touched

DECODING_CODE = ("*.py", "adapters/*.py", "decoder/*.py", "twin/*.py")


class Session:
    """One launch's worker. With `replies`, answers are cached by code, environment, files and request."""

    def __init__(self, launch: Launch, timeout: float, replies: Replies | None = None) -> None:
        self.launch, self._timeout, self._replies = launch, timeout, replies
        self._asking = threading.Lock()  # threads share the reference
        self._reservation = Reservation(launch.need)
        self._encoder = Session(launch.encoder, timeout) if launch.encoder else None
        self.facts: dict[str, Any] = {}  # arch, device, load_s and versions, of the worker that last answered
        self.fresh_replies = 0
        self.starts = 0  # how many times a worker was started for it
        self.touched = Touched()
        self._opens: Opens | None = None

    @property
    def went_cold(self) -> bool:
        """Whether it has lost its worker, which may have died or been closed to make room for another."""
        worker = self._reservation.worker
        return self.starts > 0 and not (worker and worker.alive)

    def close(self) -> None:
        self._reservation.close()
        if self._opens:
            self._opens.close()
        if self._encoder:
            self._encoder.close()

    def call(self, op: str, request: dict[str, Any], **arguments: Any) -> Any:
        def ask() -> dict[str, Any]:
            sent = request
            if self._encoder:
                self._load()  # a file that does not load fails before the encoder's work
                sent = {**request, "features": None, "encoded": self._encoder.call("encode", request)}
            with self._worker() as worker:
                self.fresh_replies += 1
                with self._noting(worker):
                    reply = worker.call(op, self._timeout * _windows_in(request), request=sent, **arguments)
                if op == "time" and self.facts["device"] != "cpu" and not reply.get("peak_gpu_memory"):
                    # A runtime that reports no peak has an arena that never shrinks, so its current use is its peak.
                    reply["peak_gpu_memory"] = nvidia.memory_held_by(worker.pid)
            return {"reply": reply, "facts": self.facts}

        if self._replies:
            answer = self._replies.get(cache.digest(_identity(self.launch), op, request, arguments), ask, self._asking)
        else:
            answer = ask()
        self.facts = answer["facts"]
        return answer["reply"]

    def load_for(self, work: str) -> None:
        """Loads the model ahead of its first call, unless the replies for the named work are cached."""
        assert self._replies
        self._replies.get(cache.digest(_identity(self.launch), "load", work), self._load, self._asking)

    def has_own_loop(self) -> bool:
        if self.launch.own_loop is not None:
            return self.launch.own_loop
        return self.loads() and bool(self.facts["own_loop"])

    def takes_long_clips(self) -> bool:
        """Whether long clips can go through a long-form loop: the target's own, or ours around its steps."""
        return not self.has_own_loop() or (self.loads() and bool(self.facts["long_form"]))

    def loads(self) -> bool:
        """Whether the model can be loaded."""
        if "own_loop" not in self.facts:
            with suppress(Fault):  # the first decode fails in the same way, and reports it
                self._load()
        return "own_loop" in self.facts

    def features(self, audio: np.ndarray, rate: int) -> np.ndarray:
        """The features that the launch's front end makes of this audio."""
        assert self.launch.front_end
        with self._worker() as worker, self._noting(worker):
            path = worker.share(self.launch.front_end)
            return np.asarray(worker.call("features", self._timeout, path=path, audio=audio, sample_rate=rate))

    def _load(self) -> None:
        with self._worker():
            pass

    @contextmanager
    def _worker(self) -> Iterator[Worker]:
        """The loaded worker, which cannot be closed during the block."""
        with self._reservation.in_use():
            worker = self._reservation.worker
            yield worker if worker and worker.alive else self._started()

    def _started(self) -> Worker:
        worker = self._reservation.start(self.launch.environment, self.launch.threads, self.launch.variables)
        self.starts += 1
        try:
            try:
                if self.launch.watched:
                    worker.call("watch", START_TIMEOUT_S)
                worker.call("prepare", START_TIMEOUT_S, adapter=self.launch.adapter)
                settings = {
                    key: worker.share(value) if isinstance(value, Path) else value
                    for key, value in self.launch.settings.items()
                }
            except Fault as fault:
                raise CannotMeasure(f"the backend could not be imported: {fault}") from fault
            self.facts = {"arch": worker.hello["arch"], "device": "cpu", "load_s": 0.0, "versions": {}}
            if self._opens:
                self._opens.close()
            self._opens = Opens(self.launch.places) if self.launch.places else None
            try:
                with self._noting(worker):
                    self.facts |= worker.call("load", max(self._timeout, START_TIMEOUT_S), settings=settings)
            except Fault as fault:
                raise Fault(f"the model did not load: {fault}", fault.timed_out) from fault
        except BaseException:
            self.close()
            raise
        return worker

    @contextmanager
    def _noting(self, worker: Worker) -> Iterator[None]:
        """Records the files and packages that a call used. Wrap every call, since the worker may die on the next."""
        if self._opens:
            self._opens.forget()
        try:
            yield
        except (Fault, Unsupported, CannotMeasure):
            self._note_touched(worker)
            raise
        self._note_touched(worker)

    def _note_touched(self, worker: Worker) -> None:
        if self.launch.watched and worker.alive:
            self.touched.add(Touched.from_news(worker.call("touched", START_TIMEOUT_S)))
        if self._opens:
            self._opens.note(self.touched)
        if worker.alive:
            imported = worker.call("versions", START_TIMEOUT_S, also=self.launch.packages)
            self.facts = self.facts | {"versions": imported}


def _windows_in(request: dict[str, Any]) -> int:
    """The number of prompts or windows in a request. The time limit applies to each."""
    if not request.get("whole_clips"):
        return len(request["prompts"])
    return sum(math.ceil(frames / request["window_frames"]) for frames in request["frames"])


def _identity(launch: Launch) -> Any:
    settings = {key: value for key, value in launch.settings.items() if not isinstance(value, Path)}
    # An emulated core computes the same on any host; real ones round differently.
    machine = None if launch.environment.emulated else provenance.this_machine().id
    encoder = launch.encoder and _identity(launch.encoder)
    return [
        code_digest(*DECODING_CODE),
        launch.environment.key,
        launch.adapter,
        settings,
        launch.artifacts,
        launch.packages,
        machine,
        encoder,
    ]


class Sessions:
    """Keeps one session at a time, so that cells which share a launch share one load."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._key: tuple[Launch, float, Replies | None] | None = None
        self._used: set[Session] = set()

    def get(self, launch: Launch, timeout: float, replies: Replies | None = None) -> Session:
        if self._session is None or self._key != (launch, timeout, replies):
            self.close()
            self._session, self._key = Session(launch, timeout, replies), (launch, timeout, replies)
        self._used.add(self._session)
        return self._session

    def take_touched(self) -> Touched:
        """All that was ever touched by the sessions which were handed out since the last call."""
        touched = Touched()
        while self._used:
            touched.add(self._used.pop().touched)
        return touched

    def close(self) -> None:
        if self._session:
            self._session.close()
