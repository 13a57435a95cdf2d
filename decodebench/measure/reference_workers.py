"""Where the reference runs, and which of its models are loaded."""

import math
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .. import environments
from ..environments import memory
from ..environments.memory import GPU, HOST, Need
from ..environments.workers import Worker
from ..errors import CannotMeasure
from ..families.checkpoints import Checkpoint
from ..plan import Case, ReferencePlan
from ..support import capacity, progress
from ..targets.base import Launch
from .replies import Replies
from .sessions import Session

PARAMETERS_A_THREAD = 20 * 10**6  # with fewer, waking a thread costs about as much as its share of the work
# Threads that have no work sleep, where OpenMP's would spin. NumPy has too little to do for threads of its own.
NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0", "OPENBLAS_NUM_THREADS": "1"}

Model = tuple[Path, str]  # a checkpoint's folder, and its digest


def may_use_the_gpu(plan: ReferencePlan) -> bool:
    """Whether the reference may run on a GPU, without installing anything. If so, it gets torch's CUDA build."""
    return plan.device == "cuda" or (plan.device == "auto" and bool(environments.gpus()))


class ReferenceWorkers:
    """One reference worker for each model, shared by all the threads that work on it. Each uses up to `cores`."""

    def __init__(self, plan: ReferencePlan, replies: Replies, cores: int | None = None) -> None:
        self._plan, self._replies, self._cores = plan, replies, cores or capacity.cores()
        self._lock = threading.RLock()
        self._sessions: dict[Model, Session] = {}
        self._held: dict[object, Model] = {}  # by user

    @property
    def environment(self) -> environments.Environment:
        return self._installed[0]

    def key_for(self, user: object) -> list[str]:
        """The environment key and device of the user's reference: all that may change what it computes."""
        with self._lock:
            session = self._sessions.get(self._held[user]) if user in self._held else None
        likely = "cuda" if self._has_a_gpu else "cpu"
        return [self.environment.key, session.launch.settings["device"] if session else likely]

    def exact_pins(self) -> list[str]:
        return environments.reference_pins(self._plan, self._installed[1])

    def hold(self, user: object, case: Case) -> Session:
        """The session for this case's model. It replaces the one that `user` held before."""
        model = case.folder, case.model.digest or ""
        with self._lock:
            self._held[user] = model
            self.close_idle()
            if session := self._sessions.get(model):
                return session
        launch = self._launch(case)  # outside the lock: it may install, which must not block `release`
        with self._lock:
            return self._sessions.setdefault(model, Session(launch, self._plan.timeout, self._replies))

    def release(self, user: object) -> None:
        """Ends the user's hold. The worker stays loaded until another model's is wanted."""
        with self._lock:
            self._held.pop(user, None)

    def close_idle(self) -> None:
        with self._lock:
            for model in self._sessions.keys() - self._held.values():
                self._sessions.pop(model).close()

    def need(self, case: Case) -> Need:
        """The memory that the reference needs, on the device where it is likely to run. Nothing is installed."""
        return self._need(case, may_use_the_gpu(self._plan))

    def _need(self, case: Case, has_a_gpu: bool) -> Need:
        parameters = Checkpoint(case.model.name, case.folder).parameters
        on_gpu, on_cpu = (
            Need(f"the reference for {case.model.name}", parameters, "fp32", (place,), certain=True)
            for place in (GPU, HOST)
        )
        return on_gpu if self._plan.device == "cuda" or (has_a_gpu and memory.fit_together(on_gpu)) else on_cpu

    @cached_property
    def _installed(self) -> tuple[environments.Environment, bool]:
        """The environment, and whether it was asked to have CUDA."""
        plan = self._plan
        if plan.device == "cuda":
            if not environments.gpus():
                raise CannotMeasure("the reference asks for a GPU, and there is none; set reference.device to auto")
            return self._with_cuda(), True
        if may_use_the_gpu(plan):
            with suppress(CannotMeasure):  # the CPU build may still be available
                return self._with_cuda(), True
        return environments.for_reference(plan, cuda=False), False

    def _with_cuda(self) -> environments.Environment:
        if self._plan.python is None:
            environments.require_driver_for(environments.resolve("reference", {}, self._plan.pins, cuda=True).pins)
        return environments.for_reference(self._plan, cuda=True)

    @cached_property
    def _has_a_gpu(self) -> bool:
        """Whether its torch can compute on one. Where the suite asks for one, a failure is the cell's error."""
        if self._plan.device != "auto" or not may_use_the_gpu(self._plan):
            return self._plan.device == "cuda"
        environment = self.environment
        try:
            with Worker(environment, threads=1) as worker:
                worker.task("adapters.pytorch_devices:require_gpu")
        except CannotMeasure as error:
            progress.notice(f"The reference runs on the CPU: {error}")
            return False
        return True

    def _launch(self, case: Case) -> Launch:
        need = self._need(case, self._has_a_gpu)
        # The thread count stays out of the settings, so that cached replies are valid for any number of cores.
        settings = {"family": case.family, "folder": case.folder, "device": "cuda" if GPU in need.places else "cpu"}
        return Launch(
            self.environment,
            "adapters.reference:Reference",
            settings | {"precision": "fp32", "attention": None, "threads": None},
            {"checkpoint": case.model.digest or ""},
            threads=max(1, min(self._cores, math.ceil(need.parameters / PARAMETERS_A_THREAD))),
            variables=NO_SPINNING,
            need=need,
        )
