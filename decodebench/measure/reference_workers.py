"""Where the reference runs, and which of its models are loaded."""

import threading
from functools import cached_property
from pathlib import Path

from .. import environments
from ..errors import CannotMeasure
from ..plan import Case, ReferencePlan
from ..targets.base import Launch
from .replies import Replies
from .sessions import Session


class ReferenceWorkers:
    """One for each model, shared by all the threads that work on that model."""

    def __init__(self, plan: ReferencePlan, replies: Replies) -> None:
        self._plan, self._replies = plan, replies
        self._device = "cuda" if plan.device == "cuda" else "cpu"
        self._lock = threading.RLock()
        self._sessions: dict[Path, Session] = {}
        self._held: dict[object, Path] = {}  # by user

    @cached_property
    def environment(self) -> environments.Environment:
        cuda = self._plan.device == "cuda"
        if cuda and not environments.gpus():
            raise CannotMeasure("the reference asks for a GPU, and there is none; set reference.device to cpu")
        return environments.for_reference(self._plan, cuda)

    @property
    def key(self) -> list[str]:
        """What tells this reference from one that may compute otherwise."""
        return [self.environment.key, self._device]

    def exact_pins(self) -> list[str]:
        return environments.reference_pins(self._plan, self._plan.device == "cuda")

    def hold(self, user: object, case: Case) -> Session:
        """In place of the one that the user held before."""
        launch = self._launch(case)
        with self._lock:
            self._held[user] = case.folder
            self.close_idle()
            if case.folder not in self._sessions:
                self._sessions[case.folder] = Session(launch, self._plan.timeout, self._replies)
            return self._sessions[case.folder]

    def release(self, user: object) -> None:
        """The worker stays loaded until another model's is wanted."""
        with self._lock:
            self._held.pop(user, None)

    def close_idle(self) -> None:
        with self._lock:
            for folder in self._sessions.keys() - self._held.values():
                self._sessions.pop(folder).close()

    def _launch(self, case: Case) -> Launch:
        settings = {"family": case.family, "folder": case.folder, "device": self._device}
        settings |= {"precision": "fp32", "attention": None, "threads": 1}
        return Launch(
            self.environment, "adapters.reference:Reference", settings, {"checkpoint": case.model.digest or ""}
        )
