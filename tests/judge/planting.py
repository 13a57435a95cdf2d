"""Suite text for the plugin that plants faults."""

import json
from pathlib import Path

PLANTED = Path(__file__).parents[1] / "inside/planted.py"
PROMPT = [2, 40, 41, 42, 43, 44, 40]


def target(fault, name=None, **keys):
    settings = "".join(f", {key} = {json.dumps(value)}" for key, value in keys.pop("settings", {}).items())
    more = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    plugin = f'[targets.{name or fault}]\nbackend = "plugin"\nplugin = "{PLANTED}"\n'
    return f'{plugin}settings = {{ fault = "{fault}"{settings} }}\n{more}'


def workload(name, generate="", prompts=(PROMPT,), keys="", tokens=6):
    options = f"generate = {{ max_new_tokens = {tokens}{', ' * bool(generate)}{generate} }}"
    return f'[workloads.{name}]\nmodel = "opt"\nprompts = {list(prompts)}\n{options}\n{keys}\n'


def roots(cell):
    return {each.kind for each in cell.findings if each.fails and each.follows is None}
