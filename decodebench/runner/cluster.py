"""Measures cells on a Dask cluster, one task each. Dask schedules them, and reruns those of a lost worker."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, UsageError
from ..plan import Plan
from ..store import Store
from ..store.files import TRACES
from . import cluster_tasks
from .cluster_tasks import OTHER_CODE, Done, Missing, Offer
from .measuring import Measured, Place, Unmeasured
from .parcels import Parcel, pack
from .surroundings import own_code_digest

try:
    import distributed
except ImportError:
    raise UsageError(
        "--cluster needs Dask; install decodebench with its extra, as in pip install '.[cluster]'"
    ) from None

CONNECTING_S = 10
WITHOUT_WORKERS_S = 60  # a killed worker's nanny starts another
POLL_S = 2
PIECE_BYTES = 2**23
MOST_FAILED_SENDS = 3  # for one cell

Finish = Callable[[Place, Measured | Unmeasured], None]


class Cluster:
    def __init__(self, address: str, plan: Plan) -> None:
        self._address, self._plan = address, plan
        try:
            distributed.comm.get_address_host_port(address)  # a client is slow to refuse a bad one
            self._client: Any = distributed.Client(address, timeout=CONNECTING_S, set_as_default=False)
        except ValueError as error:
            raise UsageError(f"--cluster: {error}; write it like tcp://HOST:8786") from None
        except OSError:
            raise CannotMeasure(f"no Dask scheduler answers at {address}; start one with `dask scheduler`") from None
        self._offers: dict[str, Offer] = {}  # by worker
        self._pending: dict[Any, tuple[Parcel, list[str] | None]] = {}  # future → what was sent, and to whom
        self._news = threading.Event()
        self._failed_sends = Counter[Place]()

    def close(self) -> None:
        self._client.close()

    def surroundings(self) -> set[str]:
        self._meet_workers()
        return {each.surroundings for each in self._offers.values()}

    def measure(self, places: list[Place], store: Store, fresh: bool, finish: Finish) -> None:
        for place in places:
            try:
                parcel = pack(self._plan, place, fresh)
            except (CannotMeasure, OSError) as error:
                finish(place, Unmeasured(f"its files could not be sent to the cluster: {error}"))
            else:
                self._submit(parcel)
        while self._pending:
            self._news.wait(POLL_S)
            self._news.clear()
            for future in [each for each in self._pending if each.done()]:
                self._collect(future, store, finish)
            if self._pending:
                self._meet_workers()
                self._resubmit_stranded()

    def _meet_workers(self) -> None:
        """Refreshes the list of workers and what each can run, waiting until there is at least one."""
        deadline = time.monotonic() + WITHOUT_WORKERS_S
        while not (present := self._workers()):
            if time.monotonic() > deadline:
                raise CannotMeasure(f"the cluster has no worker; start one with `dask worker {self._address}`")
            time.sleep(POLL_S / 4)
        self._offers = {worker: offer for worker, offer in self._offers.items() if worker in present}
        for worker in present - self._offers.keys():
            with suppress(OSError, KeyError):  # it has gone already
                self._offers[worker] = self._offer_of(worker)

    def _workers(self) -> set[str]:
        if self._client.status != "running":
            raise CannotMeasure(f"the Dask scheduler at {self._address} is gone; --reuse keeps the finished cells")
        with suppress(OSError):
            return set(self._client.nthreads())
        return set()

    def _offer_of(self, worker: str) -> Offer:
        try:
            offer: Offer = self._run(worker, cluster_tasks.offer, list(self._plan.targets.values()))
        except (ImportError, AttributeError, TypeError) as error:
            raise CannotMeasure(f"the worker {worker} cannot run decodebench: {error}") from None
        if offer.code != own_code_digest():
            raise CannotMeasure(f"the worker {worker} {OTHER_CODE}")
        return offer

    def _run(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function on a worker immediately, without queueing behind its cells."""
        return self._client.run(function, *arguments, workers=[worker])[worker]

    def _submit(self, parcel: Parcel, worker: str | None = None) -> None:
        """Submits a cell. If only some workers can run its target, as with a GPU, it is restricted to those."""
        (target,) = parcel.plan.targets
        able = [each for each, offer in self._offers.items() if target in offer.targets]
        workers = able if 0 < len(able) < len(self._offers) else None
        place: dict[str, Any] = {"workers": workers}
        if worker and not workers:  # it has the files now, but an idle one may still take the cell
            place = {"workers": [worker], "allow_other_workers": True}
        future = self._client.submit(cluster_tasks.measure_parcel, parcel, pure=False, **place)
        future.add_done_callback(lambda _: self._news.set())
        self._pending[future] = parcel, workers

    def _resubmit_stranded(self) -> None:
        for future, (parcel, workers) in list(self._pending.items()):
            if workers and not future.done() and self._offers.keys().isdisjoint(workers):
                del self._pending[future]
                future.cancel()
                self._submit(parcel)

    def _collect(self, future: Any, store: Store, finish: Finish) -> None:
        parcel, _ = self._pending.pop(future)
        (place,) = parcel.plan.cells
        if future.cancelled():
            raise CannotMeasure(f"the Dask scheduler at {self._address} dropped the run; --reuse resumes it")
        try:
            answer: Done | Missing = future.result()
            if isinstance(answer, Missing):
                self._send(parcel, answer)
                self._submit(parcel, answer.worker)
                return
        except Exception as error:  # whatever the task raised, or that it killed worker after worker
            answer = Done(Unmeasured(f"the cluster could not measure it: {error}"), [])
        for trace in answer.traces:
            store.add_content(TRACES, trace)
        finish(place, answer.result)

    def _send(self, parcel: Parcel, missing: Missing) -> None:
        try:
            # Another cell may have brought some of them since.
            lacking = self._run(missing.worker, cluster_tasks.lacking, [parcel.files[path] for path in missing.files])
            for sha256, path in {parcel.files[path]: path for path in missing.files}.items():
                if sha256 in lacking:
                    self._send_file(missing.worker, path, sha256)
        except (OSError, KeyError):  # the worker may be gone, and then another takes the cell
            self._failed_sends[parcel.plan.cells[0]] += 1
            if self._failed_sends[parcel.plan.cells[0]] == MOST_FAILED_SENDS:
                raise

    def _send_file(self, worker: str, path: Path, sha256: str) -> None:
        transfer, last = secrets.token_hex(8), False
        with path.open("rb") as file:
            while not last:
                piece = file.read(PIECE_BYTES)
                last = len(piece) < PIECE_BYTES
                self._run(worker, cluster_tasks.receive, transfer, sha256, piece, last)
