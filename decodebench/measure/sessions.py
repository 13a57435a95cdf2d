"""A launch made live: a worker that starts on first need, holds its model, and is started again if it dies."""

from pathlib import Path
from typing import Any

from ..environments.workers import START_TIMEOUT_S, Worker, code_digest
from ..errors import CannotMeasure, Fault
from ..support import cache
from ..targets.base import Launch
from . import provenance

DECODING_CODE = ("*.py", "adapters/*.py", "decoder/*.py")


class Session:
    """With `remember`, replies are cached by the code, environment, files and request that gave them."""

    def __init__(self, launch: Launch, timeout: float, remember: bool = False) -> None:
        self.launch, self._timeout, self._remember = launch, timeout, remember
        self._worker: Worker | None = None
        self._encoder = Session(launch.encoder, timeout) if launch.encoder else None
        self.facts: dict[str, Any] = {}  # arch, device, load_s and versions, of the worker that last answered
        self.fresh_replies = 0

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
        if self._encoder:
            self._encoder.close()

    def call(self, op: str, request: dict[str, Any], **arguments: Any) -> Any:
        def ask() -> dict[str, Any]:
            worker = self._loaded()
            sent = request
            if self._encoder:
                sent = {**request, "features": None, "encoded": self._encoder.call("encode", request)}
            self.fresh_replies += 1
            reply = worker.call(op, self._timeout * len(request["prompts"]), request=sent, **arguments)
            return {"reply": reply, "facts": self.facts}

        if self._remember:
            answer = cache.memo("replies", cache.digest(_identity(self.launch), op, request, arguments), ask)
        else:
            answer = ask()
        self.facts = answer["facts"]
        return answer["reply"]

    def _loaded(self) -> Worker:
        if self._worker and self._worker.alive:
            return self._worker
        self.close()
        worker = self._worker = Worker(self.launch.environment, self.launch.threads)
        try:
            try:
                worker.call("prepare", START_TIMEOUT_S, adapter=self.launch.adapter)
                settings = {
                    key: worker.share(value) if isinstance(value, Path) else value
                    for key, value in self.launch.settings.items()
                }
            except Fault as fault:
                raise CannotMeasure(f"the backend could not be imported: {fault}") from fault
            self.facts = {"arch": worker.hello["arch"], "device": "cpu", "load_s": 0.0, "versions": {}}
            try:
                self.facts |= worker.call("load", max(self._timeout, START_TIMEOUT_S), settings=settings)
            except Fault as fault:
                raise Fault(f"the model did not load: {fault}", fault.timed_out) from fault
            finally:
                if worker.alive:
                    self.facts["versions"] = worker.call("versions", START_TIMEOUT_S)
        except BaseException:
            self.close()
            raise
        return worker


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
        machine,
        encoder,
    ]


class Sessions:
    """Keeps one session at a time, so that cells which share a launch share one load."""

    def __init__(self) -> None:
        self._session: Session | None = None
        self._key: tuple[Launch, float, bool] | None = None

    def get(self, launch: Launch, timeout: float, remember: bool = False) -> Session:
        if self._session is None or self._key != (launch, timeout, remember):
            self.close()
            self._session, self._key = Session(launch, timeout, remember), (launch, timeout, remember)
        return self._session

    def close(self) -> None:
        if self._session:
            self._session.close()
