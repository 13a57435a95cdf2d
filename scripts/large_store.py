"""The generated store on which the commands and the dashboard are timed, and how their memory is read."""

import functools
import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from pydantic_core import to_json
from rich.progress import track

from decodebench.schema import (
    Cell,
    Finding,
    ItemResult,
    Latency,
    Machine,
    ModelInfo,
    Placement,
    Revision,
    Row,
    Run,
    Samples,
    Stage,
    Step,
    Trace,
)
from decodebench.store import Store
from decodebench.suite import load_suite
from decodebench.suite.items import read_items
from decodebench.suite.planning import suite_info
from decodebench.suite.shards import item_digests
from decodebench.support import bundled

WORKLOADS = [f"workload-{number}" for number in range(10)]
TARGETS = [f"target-{number}" for number in range(6)]
TOKENS = list(range(1000, 1024))
PERIOD = 100  # runs, after which the results repeat


def generate(folder: Path, runs: int) -> None:
    """One run a commit. Faults come and go, and times are noisy, with steps."""
    rows = [Row(parent=0, token=token - 1, top=[(token, 9.0), (7, 5.0)]) for token in TOKENS]
    steps = [Step(index=at, stages=[Stage(name="model")], rows=[row]) for at, row in enumerate(rows)]
    trace = Store(folder).add_trace(Trace(sequences=[TOKENS], steps=steps))
    text = "The ferry leaves the harbour at seven and comes back before dark."
    item = ItemResult(id="", prompt=text, tokens=TOKENS, text=text, traces=[trace], token_errors=0)
    alike = {"reference_tokens": TOKENS, "reference_text": text, "reference_traces": [trace]}
    items = [item.model_copy(update=alike | {"id": str(at)}) for at in range(3)]
    noise = random.Random(0)
    (folder / "runs").mkdir()
    workloads = (f'workloads.{name} = {{ model = "opt", prompts = {[text] * len(items)} }}' for name in WORKLOADS)
    targets = (f'targets.{name}.backend = "torch-cpu"' for name in TARGETS)
    (folder / "suite.toml").write_text("\n".join(['models.opt.source = "opt"', *workloads, *targets]))
    suite = load_suite(folder / "suite.toml")
    digests = {name: item_digests(read_items(suite, name)) for name in WORKLOADS}
    info = suite_info(suite, digests).model_copy(update={"from_store": "suite.toml"})
    masks = next(run for run in Store(bundled.PACKAGE / "example").runs()[0] if run.masks)
    Store(folder).add(masks)

    @functools.cache
    def cells_json(number: int) -> bytes:
        return to_json([_cell(number, place, items, noise) for place in range(len(WORKLOADS) * len(TARGETS))])

    for number in track(range(runs), f"Generating {runs:,} runs", transient=True):
        run = Run(
            id=f"run-{number:06}",
            created=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=number),
            revision=Revision(id=f"revision-{number}", commit=noise.randbytes(20).hex(), suite_digest=suite.digest),
            machine=Machine(id="generated", cpu="generated", cores=2),
            suite=info,
        )
        content = to_json(run).replace(b'"cells":[]', b'"cells":' + cells_json(number % PERIOD))
        (folder / "runs" / f"{run.id}.json").write_bytes(content)


def _cell(number: int, place: int, items: list[ItemResult], noise: random.Random) -> Cell:
    failing = (number + 7 * place) % 100 < 8
    level = (1 + place % len(TARGETS)) * (1 + (number + place) // 50 % 2 / 4) / 10
    times = [noise.gauss(level, level / 30) for _ in range(5)]
    samples = Samples(load_s=1, total_s=times, first_token_s=times, per_token_s=times, peak_memory=7 * 10**8)
    finding = Finding(kind="beam-exhausted" if place % 2 else "mask-overflow", message="generated", item="0", step=3)
    return Cell(
        workload=WORKLOADS[place // len(TARGETS)],
        target=TARGETS[place % len(TARGETS)],
        status="fail" if failing else "pass",
        versions={"numpy": "2.4.6", "torch": "2.13.0", "transformers": "5.27.1"},
        model=ModelInfo(name="opt", digest="generated"),
        placement=Placement(arch="x86_64"),
        checks={"reference": "failed" if failing else "passed"},
        token_accuracy=0.5 if failing else 1.0,
        wer=0.1,
        latency=Latency(median_s=median(times), tokens=len(TOKENS), processes=[samples]),
        items=items,
        findings=[finding] * failing,
    )


def described(folder: Path, runs: int) -> str:
    size = sum(path.stat().st_size for path in Store(folder).run_paths()) / 1e6
    return f"{runs:,} runs × {len(WORKLOADS) * len(TARGETS)} cells, {size:,.0f} MB"


def peak_memory_mb(statuses: Iterable[Path]) -> float:
    """Of some processes together, from Linux's /proc/PID/status files or copies of them."""
    return sum(int(path.read_text().partition("VmHWM:")[2].split()[0]) for path in statuses) * 1024 / 1e6
