"""The script that shows a fault on the bare library. Several are tried there, and the plainest that fails is kept."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..environments.workers import variables_for
from ..families.inputs import Inputs, Segment
from ..plan import Target
from ..schema import Finding
from ..schema.paths import content, through_eos
from ..support import processes
from ..targets.base import Launch, backend_of
from .crew import Hand
from .groups import Group
from .templating import TEMPLATES, render

LIBRARY_BACKENDS = ("torch-cpu", "torch-cuda")
FEATURES = "features.npy"
OF_SCORES = ("beam-score", "masked", "finite")  # the tests that need scores, which a plain call does not return


@dataclass(frozen=True)
class Script:
    """A script that reproduces a fault, complete except for the model's location."""

    facts: dict[str, Any]  # for the template
    features: np.ndarray | None = None
    template: str = "reproduce.py"
    files: dict[str, Path] = field(default_factory=dict)  # the files that it reads, by their names in the template

    def write(self, path: Path, model: str, copying: bool = False) -> None:
        """Writes the script. `model` is a Python expression. `copying` puts the files that it reads beside it."""
        places = {}
        for name, file in self.files.items():
            if copying:
                copy = shutil.copytree if file.is_dir() else shutil.copy
                file = Path(copy(file, path.with_name(name + file.suffix)))
            places[name] = os.path.relpath(file, path.parent.resolve())
        path.write_text(render(self.template, model=model, places=places, **self.facts), "utf-8")
        if self.features is not None:
            np.save(path.with_name(FEATURES), self.features)


def candidates_for(group: Group, hand: Hand, target: Target) -> list[Script]:
    """The scripts that might reproduce the group's fault. Empty if the decoding loop is ours or the team's."""
    if target.keys.get("features"):
        return []
    if target.backend in LIBRARY_BACKENDS:
        return _on_transformers(group, hand.inputs(group.smallest.trial), target)
    template = backend_of(target).bare_script
    return _on_a_runtime(group, hand, target, template) if template else []


def _on_a_runtime(group: Group, hand: Hand, target: Target, template: str) -> list[Script]:
    """Scripts that repeat the adapter's call, and assert the reference's output or anything but the faulty one."""
    result, trial = group.smallest, group.smallest.trial
    if not (call := hand.described(trial, target.name)):
        return []
    segment, settings = result.segment_of(group.finding), hand.launch(trial, target.name).settings
    files = {"converted": settings.get("path") or settings["folder"]}
    facts = {"kind": group.finding.kind, "message": group.finding.message, "call": call, "row": int(segment.item)}
    facts |= {"backend": target.backend, "settings": target.keys["settings"]}
    found, options = result.judged(segment), result.evidence.conditions.options
    if trial.ground.clips:
        files["clip"] = trial.inputs[int(segment.item)].audio
        outputs: dict[str, Any] = {
            "as-found": next(each.text for each in result.cell.items if each.id == segment.item).split()
        }
    else:
        decodes = {"expected": result.decode(segment, "reference")} if "reference" in segment.decodes else {}
        decodes["as-found"] = found
        outputs = {name: [content(each, options) for each in own.sequences] for name, own in decodes.items()}
        if outputs.get("expected") == outputs["as-found"]:  # the fault is not in the tokens
            outputs = {"text": segment.own_text.expected} if segment.own_text and segment.own_text.differs else {}
    tests = [{"name": "raises"}] if found.error else [{"name": name, "output": own} for name, own in outputs.items()]
    facts["eos"] = options.eos_token_id
    return [Script(facts | {"test": test}, template=template, files=files) for test in tests]


def _on_transformers(group: Group, inputs: Inputs, target: Target) -> list[Script]:
    segment = group.smallest.segment_of(group.finding)
    batch, row = _place_of(inputs, segment.item, segment.window)
    request = inputs.request(batch)
    options = {key: value for key, value in (request["generate"] | request["lengths"]).items() if value is not None}
    for count in options.keys() & {"max_new_tokens", "min_new_tokens"}:  # old releases count Whisper's prefix as new
        options[count] += group.smallest.judged(segment).forced_steps
    facts = {
        "kind": group.finding.kind,
        "message": group.finding.message,
        "whisper": inputs.family.has_encoder,
        "long": bool(inputs.case.long_form),
        "frames": request.get("frames") if max(request.get("frames", [0])) > request.get("window_frames", 0) else None,
        "prompts": request["prompts"],
        "options": options,
        "embedded": inputs.case.feed == "embeds",
        "rules": batch[0].options,
        "seed": inputs.case.seed,
        "row": row,
        "attention": target.keys.get("attention"),
        "dtype": {"fp16": "float16", "bf16": "bfloat16"}.get(target.keys["precision"]),
        "device": "cuda" if target.backend == "torch-cuda" else None,
    }
    return [Script(facts | {"test": test}, request.get("features")) for test in _tests(group, inputs.case.idle_options)]


def _place_of(inputs: Inputs, item: str, window: int) -> tuple[list[Segment], int]:
    window = 0 if inputs.case.long_form else window  # a batch then contains whole clips
    places = ((batch, row) for batch in inputs.batches() for row in range(len(batch)))
    return next((batch, row) for batch, row in places if (batch[row].item.id, batch[row].window) == (item, window))


def _tests(group: Group, idle: list[str]) -> Iterator[dict[str, Any]]:
    """The assertions to try: first those that need only the library, then those that compare with stored tokens."""
    result, finding = group.smallest, group.finding
    segment = result.segment_of(finding)
    traced = result.judged(segment)
    if traced.error and not traced.timed_out:
        yield {"name": "raises"}
    if finding.kind == "timeout":
        return
    conditions = result.evidence.conditions
    for plain in () if conditions.long_form else (False, True):  # these rules apply to a single window
        yield from (test | {"plain": plain} for test in _rules(finding) if not (plain and test["name"] in OF_SCORES))
    for twin in ("alone", "by-ids", "without-idle"):
        if twin in segment.decodes:
            yield from ({"name": name, "twin": twin, "idle": idle} for name in ("same-tokens", "same-scores"))
    yield {"name": "same-tokens", "twin": "untraced"}
    options, cut = conditions.options, content if conditions.plain_call_omits_eos else through_eos
    if (
        "reference" in segment.decodes
        and (sequences := result.decode(segment, "reference").sequences) != traced.sequences
    ):
        version = result.cell.reference.versions.get("transformers") if result.cell.reference else None
        yield {"name": "expected", "tokens": [cut(each, options) for each in sequences], "version": version}
    yield {"name": "as-found", "tokens": [cut(each, options) for each in traced.sequences]}


def _rules(finding: Finding) -> Iterator[dict[str, Any]]:
    facts = finding.evidence
    if finding.kind in ("beam-duplicates", "beam-score"):
        yield {"name": finding.kind}
    if finding.kind in ("non-finite", "mask-overflow"):
        yield {"name": "finite"}
    if "returned" in facts or finding.kind == "crash":
        yield {"name": "count"}
    if "length" in facts and finding.kind == "constraint-violated":
        yield {"name": "length"}
    if "rule" in facts:
        ban = {"token": facts["token"], "step": finding.step, "rule": facts["rule"], "beam": finding.beam or 0}
        yield ban | {"name": "masked" if finding.beam is None else "banned"}


def first_that_fails(candidates: list[list[Script]], model: Path, launch: Launch, folder: Path) -> list[Script | None]:
    """Each fault's first script that fails, or None. Those on transformers share a process, as its import is slow."""
    environment = launch.environment
    if environment.remote or not any(candidates):
        return [None] * len(candidates)
    paths = [
        [folder / f"{fault}-{at}" / f"{script.facts['test']['name']}.py" for at, script in enumerate(own)]
        for fault, own in enumerate(candidates)
    ]
    for own, places in zip(candidates, paths, strict=True):
        for script, path in zip(own, places, strict=True):
            path.parent.mkdir(parents=True)
            script.write(path, repr(str(model)))
    apart = any(script.files for own in candidates for script in own)  # a native runtime may crash its process
    (folder / "scripts.json").write_text(json.dumps({"apart": apart, "faults": [list(map(str, own)) for own in paths]}))
    variables = variables_for(environment, 1)
    if program := launch.settings.get("program"):
        variables["PATH"] = os.pathsep.join([str(Path(program).parent), *os.get_exec_path()])
    processes.run([*environment.command, TEMPLATES / "try_scripts.py"], folder, variables)
    return [
        next((script for script, path in zip(own, places, strict=True) if path.with_name("failed").exists()), None)
        for own, places in zip(candidates, paths, strict=True)
    ]
