"""How many planted faults are caught and named from their tokens alone, and how many sound cells fail?

    python scripts/benchmark_faults.py CLIPS [PART]... [--out FOLDER]

CLIPS is a JSON Lines manifest of real speech, with `audio` and `language`. The parts are gpt2 and whisper, which
plant faults in a loop of our own and run it without them too; and language, speech and small, which run sound cells
on the real runtimes. Each part's results are kept in FOLDER, and the tables are of all that it holds.

Exits with 1 if a sound cell fails, under 95% of the faults are caught, or under 80% are named.
"""

import argparse
import json
import multiprocessing
import os
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from faults import runtimes
from faults.catalog import FAULTS, MODELS, PRECISIONS, SOUND, Loop
from faults.planted import KINDS, Bed

from decodebench.families.audio import decoded_seconds
from decodebench.schema import Cell

REAL = ("language", "speech", "small")
LEAST_CHANGE = 3 / 300  # of the tokens, for a fault to count
CLIPS, LONGEST_CLIP_S = 8, 15
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--out", type=Path, default=Path("fault-benchmark"))
    given = parser.parse_args()
    parts, clips = given.parts or [*MODELS, *REAL], read_clips(given.clips)
    given.out.mkdir(exist_ok=True)
    beds = [(model, precision) for model in MODELS if model in parts for precision in PRECISIONS]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        for job in [pool.submit(plant, *each, clips, given.out) for each in beds]:
            job.result()
    for part in (each for each in REAL if each in parts):
        folder = given.out / part
        folder.mkdir(exist_ok=True)
        cells = (
            runtimes.language_cells(folder)
            if part == "language"
            else runtimes.speech_cells(folder, clips, part == "small")
        )
        keep(given.out / f"{part}.json", [row_of(each) | {"group": f"{each.target}, {part}"} for each in cells])
    rows = [row for file in sorted(given.out.glob("*.json")) for row in json.loads(file.read_text())]
    are_good = (
        print_faults([each for each in rows if "fault" in each]),
        print_sound([each for each in rows if "group" in each]),
    )
    sys.exit(not all(are_good))


def read_clips(manifest: Path) -> list[Row]:
    """Short ones, from all over the manifest."""
    rows = (json.loads(line) for line in manifest.read_text().splitlines())
    clips = [{"audio": str(manifest.parent.resolve() / each["audio"]), "language": each["language"]} for each in rows]
    short = [each for each in clips if decoded_seconds(Path(each["audio"])) <= LONGEST_CLIP_S]
    return [short[at * len(short) // CLIPS] for at in range(min(CLIPS, len(short)))]


def plant(model: str, precision: str, clips: list[Row], out: Path) -> None:
    bed, rows = Bed(model, precision, clips), []
    faults, sound = ([each for each in loops if each.model == model] for loops in (FAULTS, SOUND))
    bed.decode(faults + sound)
    for loop in sound:
        with_weights = not loop.first or precision not in KINDS
        group = f"our loop in {precision}{'' if with_weights else ' without its file'}"
        rows.append(row_of(bed.judge(loop, with_weights).cell) | {"group": group, "loop": f"{model}: {loop.name}"})
    for loop in faults:
        outcome = bed.judge(loop)
        told = {"fault": loop.name, "model": model, "area": loop.area, "named": is_named(loop, outcome.cell)}
        rows.append(row_of(outcome.cell) | told | {"counts": outcome.changed >= max(3, LEAST_CHANGE * outcome.tokens)})
        print(model, precision, loop.name, outcome.cell.status, told["named"], file=sys.stderr, flush=True)
    keep(out / f"{model}-{precision}.json", rows)


def is_named(loop: Loop, cell: Cell) -> bool:
    """By the first finding, which is the one that is read."""
    first = next((each for each in cell.findings if each.fails and each.follows is None), None)
    if first is None:
        return False
    if "rival" in first.evidence:
        return first.evidence["rival"] in loop.causes
    return any(cause in f"{first.message} {first.cause}" for cause in loop.causes if " " in cause)


def row_of(cell: Cell) -> Row:
    failures = [f"{each.kind}: {each.message}. {each.cause}" for each in cell.findings if each.fails]
    row = {"precision": cell.precision, "status": cell.status, "told": failures[:1] or cell.notes}
    twin = cell.twin
    used = twin.regret.worst / twin.tolerance if twin and twin.regret else 0.0
    return row | {"in_doubt": bool({"regret", "rivals"} & set(cell.unobserved)), "used": used}


def keep(file: Path, rows: list[Row]) -> None:
    file.write_text(json.dumps(rows, indent=1))


def print_faults(rows: list[Row]) -> bool:
    marks: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for row in rows:
        mark = (
            "named"
            if row["named"]
            else "caught"
            if row["status"] == "fail"
            else "in doubt"
            if row["in_doubt"]
            else "**missed**"
        )
        marks[row["area"], row["fault"], row["model"]][row["precision"]] = mark if row["counts"] else "no change"
    print_table(
        ["Area", "Fault", "Model", *PRECISIONS], [[*key, *map(marks[key].get, PRECISIONS)] for key in sorted(marks)]
    )
    counted = [each for each in rows if each["counts"]]
    caught, named = sum(each["status"] == "fail" for each in counted), sum(each["named"] for each in counted)
    print(f"{len(marks)} faults, {len(counted)} cells that count: {caught} caught, {named} named\n")
    return caught >= 0.95 * len(counted) and named >= 0.8 * len(counted)


def print_sound(rows: list[Row]) -> bool:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    table = []
    for name, own in sorted(groups.items()):
        counts = len(own), sum(each["status"] != "pass" for each in own), sum(each["in_doubt"] for each in own)
        table.append([name, *counts, f"{max(each['used'] for each in own):.0%}"])
    print_table(["Sound target", "Cells", "Not passed", "In doubt", "Most of the tolerance used"], table)
    alarms = [each for each in rows if each["status"] != "pass"]
    print(f"{len(rows)} sound cells, {len(alarms)} not passed", *alarms, sep="\n")
    return not alarms


def print_table(heads: list[str], rows: list[list[Any]]) -> None:
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


if __name__ == "__main__":
    main()
