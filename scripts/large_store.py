"""The generated store on which the commands and the dashboard are timed, and how their memory is read."""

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
    Instructions,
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
    TextErrors,
    Trace,
)
from decodebench.schema.hunts import Hunt, HuntedFault
from decodebench.store import Store
from decodebench.store.hunts import add_hunt, hunt_folder
from decodebench.suite import load_suite
from decodebench.suite.items import read_items
from decodebench.suite.planning import suite_info
from decodebench.suite.shards import item_digests
from decodebench.support import bundled

WORKLOADS = [f"workload-{number}" for number in range(10)]
TARGETS = [f"target-{number}" for number in range(6)]  # the last is emulated
TOKENS = list(range(1000, 1024))
TEXT = "The ferry leaves the harbour at seven and comes back before dark."
ITEMS, WORDS, AUDIO_S = 3, 40, 12.0  # of a workload
BUSY_SHARE, REUSED_SHARE = 0.05, 0.03
RUNS_A_HUNT = 24
START = datetime(2020, 1, 1, tzinfo=UTC)


def generate(folder: Path, runs: int) -> None:
    """One run a commit, and no two alike. Faults come and go; times and memory are noisy, with steps and drift."""
    store, noise = Store(folder), random.Random(0)
    items = _items(store)
    (folder / "runs").mkdir()
    workloads = (f'workloads.{name} = {{ model = "opt", prompts = {[TEXT] * ITEMS} }}' for name in WORKLOADS)
    targets = (f'targets.{name}.backend = "torch-cpu"' for name in TARGETS)
    (folder / "suite.toml").write_text("\n".join(['models.opt.source = "opt"', *workloads, *targets]))
    suite = load_suite(folder / "suite.toml")
    digests = {name: item_digests(read_items(suite, name)) for name in WORKLOADS}
    info = suite_info(suite, digests).model_copy(update={"from_store": "suite.toml"})
    store.add(next(run for run in Store(bundled.EXAMPLE).runs()[0] if run.masks))
    for number in track(range(runs), f"Generating {runs:,} runs", transient=True):
        run = Run(
            id=f"run-{number:06}",
            created=START + timedelta(hours=number),
            revision=Revision(id=f"revision-{number}", commit=noise.randbytes(20).hex(), suite_digest=suite.digest),
            machine=Machine(id="generated", cpu="generated", cores=2),
            suite=info,
            cells=[_cell(number, place, items, noise) for place in range(len(WORKLOADS) * len(TARGETS))],
        )
        (folder / "runs" / f"{run.id}.json").write_bytes(to_json(run))
        if number % RUNS_A_HUNT == 0:
            _add_hunt(store, number)


def _items(store: Store) -> list[ItemResult]:
    rows = [Row(parent=0, token=token - 1, top=[(token, 9.0), (7, 5.0)]) for token in TOKENS]
    steps = [Step(index=at, stages=[Stage(name="model")], rows=[row]) for at, row in enumerate(rows)]
    trace = store.add_trace(Trace(sequences=[TOKENS], steps=steps))
    item = ItemResult(id="", prompt=TEXT, tokens=TOKENS, text=TEXT, traces=[trace], token_errors=0)
    alike = {"reference_tokens": TOKENS, "reference_text": TEXT, "reference_traces": [trace]}
    return [item.model_copy(update=alike | {"id": str(at)}) for at in range(ITEMS)]


def _cell(number: int, place: int, items: list[ItemResult], noise: random.Random) -> Cell:
    failing = (number + 7 * place) % 100 < 8
    emulated = place % len(TARGETS) == len(TARGETS) - 1
    era = (number + 11 * place) // 45  # a new export or runtime moves several figures at once
    wrong = 2 + era % 3 + (noise.randint(5, 15) if failing else 0)  # words in each item
    errors = TextErrors(unit="word", errors=wrong, length=WORDS, normaliser="whisper")
    count = round(4e8 * (1 + era % 3 / 50) * noise.gauss(1, 2e-5))
    finding = Finding(kind="beam-exhausted" if place % 2 else "mask-overflow", message="generated", item="0", step=3)
    return Cell(
        workload=WORKLOADS[place // len(TARGETS)],
        target=TARGETS[place % len(TARGETS)],
        status="fail" if failing else "pass",
        versions={"numpy": "2.4.6", "torch": "2.13.0", "transformers": "5.27.1"},
        model=ModelInfo(name="opt", digest="generated"),
        workload_digest="generated",
        placement=Placement(arch="aarch64" if emulated else "x86_64", emulated=emulated),
        checks={"reference": "failed" if failing else "passed"},
        token_accuracy=noise.randrange(len(TOKENS)) / len(TOKENS) if failing else 1.0,
        wer=wrong / WORDS,
        wer_interval=(0.5 * wrong / WORDS, 1.8 * wrong / WORDS),
        latency=_latency(number, place, era, emulated, noise),
        instructions=Instructions(total=count, per_token=count // len(TOKENS), tokens=len(TOKENS))
        if emulated
        else None,
        model_bytes=(150 + era % 2) * 10**6,
        reused_from=f"run-{number - 1:06}" if number and noise.random() < REUSED_SHARE else None,
        items=[item.model_copy(update={"text_errors": errors}) for item in items],
        findings=[finding] * failing,
    )


def _latency(number: int, place: int, era: int, emulated: bool, noise: random.Random) -> Latency:
    busy = noise.random() < BUSY_SHARE
    drift = 1 + number % 200 / 500 if place % 4 == 0 else 1
    level = (1 + place % len(TARGETS)) / 10 * (1 + era % 2 / 4) * drift * noise.gauss(1.6 if busy else 1, 0.02)
    times = [noise.gauss(level, level / 30) for _ in range(5)]
    samples = Samples(
        load_s=noise.gauss(1, 0.1),
        total_s=times,
        first_token_s=[time / 4 for time in times],
        per_token_s=[time / len(TOKENS) for time in times],
        peak_memory=round(noise.gauss(7e8 * (1 + era % 3 / 10), 5e6)),
        busy=[busy] * len(times),
    )
    time = median(times)
    return Latency(
        median_s=time,
        emulated=emulated,
        tokens=len(TOKENS),
        processes=[samples],
        audio_s=AUDIO_S,
        real_time_factor=time / AUDIO_S,
        tokens_per_s=len(TOKENS) / time,
    )


def _add_hunt(store: Store, number: int) -> None:
    name, finding = f"hunt-{number:06}", Finding(kind="constraint-violated", message="generated")
    suite = hunt_folder(store, name) / "suite.toml"
    suite.parent.mkdir(parents=True)
    suite.write_text((store.folder / "suite.toml").read_text())
    faults = [
        HuntedFault(
            kind=finding.kind,
            target=TARGETS[0],
            model="opt",
            options={"num_beams": beams},
            inputs=[TOKENS],
            finding=finding,
            suite=str(suite.relative_to(store.folder)),
        )
        for beams in range(2, 8)
    ]
    created = START + timedelta(hours=number)
    add_hunt(store, Hunt(id=name, created=created, targets=TARGETS[:1], seed=number, cases=2000, faults=faults))


def described(folder: Path, runs: int) -> str:
    size = sum(path.stat().st_size for path in Store(folder).run_paths()) / 1e6
    return f"{runs:,} runs × {len(WORKLOADS) * len(TARGETS)} cells, {size:,.0f} MB"


def peak_memory_mb(statuses: Iterable[Path]) -> float:
    """Of some processes together, from Linux's /proc/PID/status files or copies of them."""
    return sum(int(path.read_text().partition("VmHWM:")[2].split()[0]) for path in statuses) * 1024 / 1e6
