"""The reference and tokenizer of the latest model, kept for the life of the process so that the next call is quick."""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

from ..errors import UsageError
from ..families.base import Family
from ..measure.recorded.texts import Lexicon
from ..measure.reference import Reference
from ..plan import ReferencePlan
from ..support.processes import Children
from .claim import Claim

T = TypeVar("T")


class Loaded:
    def __init__(self, family: Family, plan: ReferencePlan) -> None:
        self.family, self.reference, self.lexicon = family, Reference(plan), Lexicon(family)
        self.children = Children()  # a worker would otherwise die with the thread of the first caller

    def close(self) -> None:
        self.reference.close()
        self.children.stop()


_lock = threading.Lock()
_kept: dict[int, tuple[object, Loaded]] = {}  # by process, since a fork cannot share its parent's worker


def with_loaded(claim: Claim, work: Callable[[Loaded], T]) -> T:
    """Runs `work` on the loaded model, one caller at a time. A changed folder is reloaded; the hub is asked once."""
    process, plan = os.getpid(), claim.reference

    def adopting(loaded: Loaded) -> T:
        loaded.children.adopt_those_of_this_thread()
        return work(loaded)

    with _lock:
        known = _kept[process][1].family if process in _kept else None
        is_known = known and known.checkpoint.name == claim.model and not Path(claim.model).expanduser().is_dir()
        family = known if known and is_known else claim.find_model()
        key = claim.model, family.checkpoint.folder, family.checkpoint.digest, plan
        if process in _kept and _kept[process][0] != key:
            _kept.pop(process)[1].close()
        if process not in _kept:
            _kept[process] = key, Loaded(family, plan)
        try:
            return copy_context().run(adopting, _kept[process][1])
        except UsageError:
            raise
        except BaseException:  # the worker may be halfway through an answer
            _kept.pop(process)[1].close()
            raise
