"""Makes the two sides of a stored cell runnable again, and refuses a side that is not what was measured."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .. import environments
from ..environments import requirements
from ..errors import CannotMeasure, UsageError
from ..families.base import Family
from ..families.inputs import Inputs
from ..measure import long_clips, provenance
from ..measure.at_hand import AtHand
from ..measure.sessions import Session
from ..plan import Item
from ..schema import Cell, Run
from ..store import Store
from ..suite.cases import plan_case
from ..suite.file import Model, Suite, Workload, load_suite
from ..suite.items import read_items
from ..suite.models import find_model
from ..suite.planning import plan_target
from ..suite.stored import suite_file_of
from ..suite.target_keys import read_targets
from ..support import cache, git
from ..support.folders import Tree, matches
from ..support.scratch import scratch_folder
from ..support.text import listed
from ..targets.base import Launch
from ..targets.launcher import Launcher
from .runnable import Batch, Rebuilt
from .sides import Sighting
from .worktrees import Worktree, worktree

WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class _Source:
    """A side's suite, and the worktree that contains its files unless the checkout does."""

    suite: Suite
    worktree: Worktree | None = None


@dataclass(frozen=True)
class _Work:
    """What both sides decode: the head's items, with the head's options."""

    workload: Workload
    items: list[Item]


@contextmanager
def rebuilder_for(store: Store, suite: Suite | None = None, as_it_is: bool = False) -> Iterator["Rebuilder"]:
    """Yields a Rebuilder. `suite` is the checkout's, if known; `as_it_is` uses it for both sides, ignoring git."""
    with ExitStack() as stack:
        environments.look_again()
        yield Rebuilder(store, stack, suite, as_it_is)


class Rebuilder:
    def __init__(self, store: Store, stack: ExitStack, suite: Suite | None, as_it_is: bool) -> None:
        self._store, self._stack, self._suite, self._as_it_is = store, stack, suite, as_it_is
        self._scratch = stack.enter_context(scratch_folder())
        self._worktrees: dict[str, Worktree] = {}
        self._sessions: list[tuple[object, Session]] = []

    def sides(self, base: Sighting, head: Sighting) -> tuple[Rebuilt, Rebuilt]:
        source = self._source(head)
        workload = source.suite.workloads[head.cell.workload]
        decoded = {item.id for item in head.cell.items}
        work = _Work(workload, [item for item in read_items(source.suite, head.cell.workload) if item.id in decoded])
        return self._rebuilt("base", base, self._source(base), work), self._rebuilt("head", head, source, work)

    def _source(self, side: Sighting) -> _Source:
        """The first source, of the checkout and the run's commit, whose files match those that ran."""
        problems = []
        for find in self._places(side.run):
            try:
                source = find()
                self._require_same_files(source.suite, side.cell)
                return source
            except (CannotMeasure, UsageError) as error:
                problems.append(str(error))
        raise CannotMeasure(f"run {side.run.id} cannot be rebuilt: {problems[0]}")

    def _places(self, run: Run) -> list[Callable[[], _Source]]:
        given, commit = self._suite, run.revision.commit
        if given and self._as_it_is:
            return [lambda: _Source(given)]
        if run.suite.built_in:
            return [lambda: _Source(load_suite(run.suite.name))]
        file = given.file if given else suite_file_of(run.suite, self._store.folder)

        def in_the_checkout() -> _Source:
            return _Source(load_suite(file, to_run=False))

        def in_its_commit() -> _Source:
            top = git.top_of(file.parent)
            if not (top and commit):
                raise CannotMeasure(f"{file.name} is not in a git repository, so its commit cannot be read")
            if commit not in self._worktrees:
                self._worktrees[commit] = self._stack.enter_context(worktree(top, commit))
            path = git.path_at(top, commit, (file.parent.resolve() / file.name).relative_to(top).as_posix())
            suite = load_suite(self._worktrees[commit].top / (path or run.suite.path), to_run=False)
            return _Source(suite, self._worktrees[commit])

        now = provenance.revision_at(file.parent, "", {})
        if commit is None or (now.commit, now.uncommitted) == (commit, run.revision.uncommitted):
            return [in_the_checkout, in_its_commit] if commit else [in_the_checkout]
        return [in_its_commit, in_the_checkout] if run.revision.uncommitted else [in_its_commit]

    def _require_same_files(self, suite: Suite, cell: Cell) -> None:
        """Raises if a file changed, but for the checkpoint (see `_rebuilt`) and the accepted file (not timed)."""
        if cell.workload not in suite.workloads:
            raise CannotMeasure(f"{suite.file.name} no longer has the workload {cell.workload}")
        if (footprint := cell.footprint) is None:
            return
        ignored = ["*.accepted.json", *(self._suite or suite).signoff.get("ignore", [])]
        checkpoint = [*footprint.checkpoint.files, *(f"{name}/*" for name in footprint.checkpoint.folders)]
        # The team's code may keep an engine of its own among the checkpoint's files.
        theirs = [name for name in (*footprint.opened, *footprint.absent) if not matches(Path(name).name, WEIGHTS)]
        changed = (name for name in AtHand(Tree(suite.file.parent)).changes(footprint) if not matches(name, ignored))
        if names := [name for name in changed if name in theirs or not matches(name, checkpoint)]:
            raise CannotMeasure(f"it ran on another {listed(names)}, which is not in git")

    def _rebuilt(self, which: str, side: Sighting, source: _Source, work: _Work) -> Rebuilt:
        cell, suite = side.cell, _in_its_interpreter(source.suite, side.run)
        family = _family(suite, cell)
        other_weights = bool(cell.model and cell.model.digest != family.checkpoint.digest)
        if other_weights and not (which == "base" and _has_the_same_shape(family, cell)):
            raise CannotMeasure(f"the weights of run {side.run.id} are gone, and are not in git")
        case = plan_case(cell.workload, work.workload, family, work.items)
        if which == "head" and case.digest != cell.workload_digest:
            raise CannotMeasure(f"the inputs or options of {cell.workload} are no longer those that were measured")
        keys = read_targets({cell.target: {"backend": cell.backend, **cell.settings}}, "the stored run")[cell.target]
        as_measured = suite.model_copy(update={"targets": {cell.target: keys}})
        target = plan_target(as_measured, cell.target, requirements.parse(side.run.revision.pins))
        launcher = Launcher(target, Inputs(case, Path(tempfile.mkdtemp(dir=self._scratch))))
        is_looped = any(item.segments is not None for item in cell.items)
        batches = []
        for inputs in long_clips.parts_of(launcher.inputs, long_clips.looped(launcher.inputs) if is_looped else None):
            for segments in inputs.batches():
                launch = launcher.launch(segments)
                _require_as_measured(launch, cell, other_weights)
                batches.append(Batch(self._session(which, launch, keys.timeout), inputs, segments))
        repeats = case.digest == cell.workload_digest and side.machine.id == provenance.this_machine().id
        return Rebuilt(side, batches, source.worktree, repeats, other_weights)

    def _session(self, which: str, launch: Launch, timeout: float) -> Session:
        """A worker session, shared by all the cells of a side that have the same launch."""
        for key, session in self._sessions:
            if key == (which, launch, timeout):
                return session
        self._sessions.append(((which, launch, timeout), Session(launch, timeout)))
        return self._sessions[-1][1]


def _in_its_interpreter(suite: Suite, run: Run) -> Suite:
    """The suite with the run's `--python`. Raises if its packages changed, since they cannot be restored."""
    suite = suite.model_copy(update={"python": None}).run_in(run.suite.python)
    if suite.python and environments.existing(suite.python).key != run.suite.python_key:
        raise CannotMeasure(f"the packages of {run.suite.python} are no longer those that were measured")
    return suite


def _family(suite: Suite, cell: Cell) -> Family:
    name = suite.workloads[cell.workload].model
    if cell.model and suite.models[name].source not in (cell.model.name, cell.model.replaces):
        suite = suite.model_copy(update={"models": {name: Model(source=cell.model.name)}})
    return find_model(suite, name)


def _has_the_same_shape(family: Family, cell: Cell) -> bool:
    """Whether config.json is unchanged. Retrained weights then cost the same per token as those they replaced."""
    config = cache.file_digest(family.checkpoint.folder / "config.json")
    return cell.footprint is not None and config in cell.footprint.checkpoint.files.values()


def _require_as_measured(launch: Launch, cell: Cell, other_weights: bool) -> None:
    if launch.environment.emulated:
        raise CannotMeasure(f"{cell.target} would be emulated on this machine")
    # An export is identified by its weights and its exporter's versions, since its bytes need not repeat.
    if not (launch.exporter_versions or other_weights):
        for name in (name for name, digest in launch.artifacts.items() if digest not in cell.artifacts.values()):
            raise CannotMeasure(f"{name} is no longer the file that was measured")
