"""The reference: fp32 PyTorch, fed ids one item at a time, in an environment that no other pin touches."""

from functools import cached_property

from . import cache, environments, requirements
from .errors import CannotMeasure, Fault, Unsupported
from .launches import Launch
from .records import ReferenceInfo
from .sessions import Sessions
from .suite import Suite
from .traces import Trace
from .workloads import Prepared, Segment


class Reference:
    def __init__(self, suite: Suite) -> None:
        self._settings = suite.reference
        self._sessions = Sessions()
        self._versions: dict[str, str] = {}

    @cached_property
    def _environment(self) -> environments.Environment:
        cuda = self._settings.device == "cuda"
        if cuda and not environments.gpus():
            raise CannotMeasure("the reference asks for a GPU, and there is none; set reference.device to cpu")
        pins = requirements.parse(self._settings.pins, "reference.with")
        return environments.ensure("reference", extra=pins, cuda=cuda)

    @property
    def info(self) -> ReferenceInfo:
        return ReferenceInfo(id=cache.digest(self._environment.key, self._settings.device), versions=self._versions)

    def trace(self, workload: Prepared, segment: Segment, along: list[int] | None = None) -> Trace:
        checkpoint = workload.checkpoint
        settings = {"family": checkpoint.family, "folder": checkpoint.folder, "device": self._settings.device}
        settings |= {"precision": "fp32", "attention": None, "threads": 1}
        launch = Launch(self._environment, "pytorch:PyTorch", settings, artifacts={"checkpoint": checkpoint.digest})
        session = self._sessions.get(launch, self._settings.timeout, remember=True)
        try:
            reply = session.call("trace", workload.request([segment], feed="ids"), along=along and [along])
        except (Fault, Unsupported) as error:
            raise CannotMeasure(f"the reference could not decode item {segment.item.id}: {error}") from error
        self._versions = session.facts["versions"]
        return Trace(**reply["items"][0])

    def close(self) -> None:
        self._sessions.close()
