"""The faults that hunts found, each with its shrunk case and its files."""

import functools
import shlex
from pathlib import Path

import streamlit as st

from decodebench.schema.hunts import MODEL, Hunt, HuntedFault, spell_options
from decodebench.store.hunts import read_hunts
from decodebench.support.text import command, counted

from ..data.hunt_files import files_of, zipped
from ..data.timeline import Timeline
from ..ui import markup
from ..ui.controls import choose
from ..ui.markup import badge, link, tag, write

LANGUAGES = {".toml": "toml", ".py": "python"}
LARGEST_SHOWN = 100_000  # bytes


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    title.header("Hunted faults", anchor=False)
    hunts, problems = read_hunts(timeline.store)
    if problems:
        markup.notice(f"! Left out: {'; '.join(problems)}.")
    if not hunts:
        markup.notice("This store holds no hunt. Make one, and open this page again:", state="skipped")
        write(markup.command(command("hunt", store=timeline.store.folder)))
        return
    with left:
        name = choose("Hunt", "hunt", {each.id: _name_of(each) for each in reversed(hunts)}, resets=["fault"])
    hunt = next(each for each in hunts if each.id == name)
    faults = {str(number): fault for number, fault in enumerate(hunt.faults, 1)}
    _summary(hunt)
    if faults:
        with right:
            chosen = choose("Fault", "fault", {number: f"{number}: {each.kind}" for number, each in faults.items()})
        markup.table(markup.records(_row(hunt, number, fault) for number, fault in faults.items()), "Hunted faults")
        _fault(chosen, faults[chosen])
        _files(f"fault-{chosen}", faults[chosen], timeline.store.folder)
    if hunt.unjudged:
        write(tag("h3", "Cases with no verdict"))
        rows = (
            {"Outcome": each.outcome, "Target": each.target, "Cases": each.cases, "Why": each.reason}
            for each in hunt.unjudged
        )
        markup.table(markup.records(rows), "Cases with no verdict")


def _name_of(hunt: Hunt) -> str:
    return " · ".join([f"{hunt.created:%Y-%m-%d %H:%M}", ", ".join(hunt.targets), *hunt.pins])


def _summary(hunt: Hunt) -> None:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(hunt.outcomes.items()))
    markup.note(
        f"{counted(hunt.cases, 'case')} on {hunt.suite or 'the small built-in models'} with seed {hunt.seed} ",
        f"({outcomes}), covering {counted(len(hunt.covered.options), 'option')} and ",
        f"{counted(len(hunt.covered.pairs), 'pair')} of them. ",
        f"Not covered: {', '.join(hunt.covered.missed)}." if hunt.covered.missed else None,
    )
    for note in hunt.notes:
        markup.notice(f"! {note}")
    if not hunt.faults:
        whole = not hunt.interrupted and "error" not in hunt.outcomes and "pass" in hunt.outcomes
        markup.notice("No fault was found in the cases that were judged.", state="pass" if whole else "error")


def _row(hunt: Hunt, number: str, fault: HuntedFault) -> dict[str, object]:
    return {
        "Fault": link(markup.url("hunts", hunt=hunt.id, fault=number), badge("fail", f"{number}: {fault.kind}")),
        "Where": f"{fault.model} on {fault.target}",
        "Options": fault.spelled_options,
        "Cases": fault.cases,
        "In this store": "first seen here" if fault.new else "seen before",
    }


def _fault(number: str, fault: HuntedFault) -> None:
    write(tag("h3", f"{number}: {fault.kind} with {', '.join(fault.options)}"))
    others = [
        tag("div", f"{sign.kind} with ", tag("code", spell_options(sign.options)), f": {sign.message}")
        for sign in fault.signs[1:]
    ]
    facts = {
        "Shrunk case" if fault.shrunk else "Case, not shrunk": tag("code", fault.spelled_options),
        "Inputs": tag("code", fault.inputs and repr(fault.inputs)),
        "Versions": ", ".join(map(" ".join, fault.versions.items())),
        "Waived": fault.waived,
        "Likely cause": fault.finding.cause,
        "Fix": fault.finding.fix,
        "Also seen as": others,
    }
    markup.notice(tag("p", fault.finding.message), markup.facts(facts), state="fail")
    rows = ({"Decoded by": each.name, "Got": repr(each.sequences), "Rule broken": each.broke} for each in fault.sides)
    markup.table(markup.records(rows), "Decodes")


def _files(folder: str, fault: HuntedFault, store: Path) -> None:
    write(tag("h3", "Reproduce it"))
    files = files_of(store, fault.suite)
    if not files:
        markup.note(f"The store does not hold {fault.suite}.")
        return
    suite, script, report = (Path(name).name for name in (fault.suite, fault.script, fault.report))
    if any(name.startswith(f"{MODEL}/") for name in files):
        content = functools.partial(zipped, files, folder)
        st.download_button(
            "Download the folder", content, f"{folder}.zip", on_click="ignore", icon=":material/download:"
        )
        start = f"python -m zipfile -e {folder}.zip . && cd {folder}"
    else:
        markup.note("These files read your suite's model and inputs, so they run only where they lie.")
        start = shlex.join(["cd", str((store / fault.suite).parent)])
    needs = "those versions and no decodebench" if fault.script_shows_it else "decodebench"
    commands = {
        "The script": [markup.command(f"{start} && {shlex.join(['python', script])}"), tag("small", f" needs {needs}")],
        "The suite": markup.command(f"{start} && {command('run', suite)}"),
    }
    write(markup.facts(commands))
    for title, name in (("Suite", suite), ("Script", script), ("Report", report)):
        if name in files and files[name].stat().st_size < LARGEST_SHOWN:
            text = files[name].read_text("utf-8", "replace")
            st.expander(title).code(text, language=LANGUAGES.get(files[name].suffix), wrap_lines=True)
