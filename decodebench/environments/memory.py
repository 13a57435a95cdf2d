"""Shares out memory among this process's workers. Where two models do not fit at once, they take turns."""

import math
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from ..errors import CannotMeasure
from ..support import capacity
from ..support.processes import raise_if_stopped
from . import nvidia
from .installs import Environment
from .workers import Worker

PLACES = GPU, HOST = "GPU memory", "memory"
WORKER_BYTES = 300 * 10**6  # a framework without any model, or CUDA's context
WORKING_SHARE = 1 / 8  # of the weights' size, for caches and activations
POLL_S = 1


@dataclass(frozen=True)
class Need:
    """The memory that one worker takes."""

    what: str = "a worker"  # for messages
    parameters: int = 0
    precision: str = "fp32"
    places: tuple[str, ...] = (HOST,)  # where its weights go
    certain: bool = False  # otherwise room is made for it, but it is never refused

    @property
    def weights(self) -> int:
        """The weights' size in bytes. A precision's name contains its bits, as in fp16 and q5_1."""
        return self.parameters * int(re.findall(r"\d+", self.precision)[0]) // 8

    def least(self, place: str) -> int:
        """The bytes that it needs in `place` to load."""
        if place in self.places:
            return WORKER_BYTES + self.weights
        return WORKER_BYTES if place == HOST else 0

    def wanted(self, place: str) -> int:
        """The bytes that it needs in `place` to load and decode."""
        return self.least(place) + (int(self.weights * WORKING_SHARE) if place in self.places else 0)


_changed = threading.Condition()
_taken: list["Reservation"] = []  # those that have a worker or are starting one, least recently used first
_free_without_workers: dict[str, float] = {}  # by place, as last seen


def fit_together(*needs: Need) -> bool:
    """Whether these workers would fit at once, with this process's other workers closed."""
    return all(sum(each.wanted(place) for each in needs) <= _within_reach(place) for place in PLACES)


def require(need: Need) -> None:
    """Raises CannotMeasure if it could not load, even with this process's other workers closed."""
    for place in PLACES:
        least, room = need.least(place), _within_reach(place)
        if need.certain and least > room:
            weights = f" ({need.parameters:,} parameters in {need.precision})" if place in need.places else ""
            raise CannotMeasure(
                f"{need.what} needs {least / 1e9:,.1f} GB of {place}{weights}, and {room / 1e9:,.1f} GB is free; "
                "free some, or use a larger machine or a smaller model"
            )


def _free(place: str) -> float:
    """Free bytes. Infinite for a GPU whose driver does not report them."""
    if place == HOST:
        return capacity.free_memory()
    return math.inf if (found := nvidia.free_memory()) is None else found


def _within_reach(place: str) -> float:
    """What would be free with this process's workers closed."""
    with _changed:
        if not _holders(place):
            _free_without_workers[place] = _free(place)
        return max(_free(place), _free_without_workers[place])


def _holders(place: str) -> list["Reservation"]:
    return [each for each in _taken if each.need.wanted(place)]


class Reservation:
    """One worker and its memory. While it is not `in_use`, the worker may be closed to make room for another."""

    def __init__(self, need: Need) -> None:
        self.need = need
        self._users = 0
        self._loading = False
        self.worker: Worker | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Wrap `start`, the model's load and each later call in this. A thread uses one reservation at a time."""
        with _changed:
            self._users += 1
        try:
            yield
        finally:
            with _changed:
                self._users, self._loading = self._users - 1, False
                if self in _taken:
                    _taken.remove(self)
                    _taken.append(self)
                _changed.notify_all()

    def start(
        self, environment: Environment, threads: int | None = None, variables: Mapping[str, str] | None = None
    ) -> Worker:
        """A new worker, once there is room for it. Raises CannotMeasure if there cannot be."""
        self.close()
        if not environment.remote:
            self._make_room()
        try:
            self.worker = Worker(environment, threads, variables)
        except BaseException:
            self.close()
            raise
        return self.worker

    def close(self) -> None:
        with _changed:
            if self.worker:
                self.worker.close()
                self.worker = None
            if self in _taken:
                _taken.remove(self)
            _changed.notify_all()

    def _make_room(self) -> None:
        with _changed:
            require(self.need)
            while rivals := self._rivals():
                raise_if_stopped()
                if idle := next((each for each in rivals if not each._users), None):
                    idle.close()
                else:
                    _changed.wait(POLL_S)
            require(self.need)  # with none of ours left there, it goes by what is free now
            self._loading = True
            _taken.append(self)

    def _rivals(self) -> list["Reservation"]:
        """The reservations that occupy a place where too little memory is left for this one."""
        for place in PLACES:
            holders, wanted = _holders(place), self.need.wanted(place)
            if holders and wanted and wanted > _free(place) - sum(each._promised(place) for each in holders):
                return holders
        return []

    def _promised(self, place: str) -> int:
        """The bytes that it has reserved but that still show as free, as memory-mapped weights always do."""
        if place == HOST and self.worker and self.worker.alive:
            with suppress(psutil.Error):
                used = psutil.Process(self.worker.pid).memory_info()
                return max(0, self.need.wanted(HOST) - int(used.rss - used.shared))
        return self.need.wanted(place) if self._loading else 0
