"""Suite text for the engines, on the seeded model that has a tokenizer and a chat template."""

import json

CHATS = [{"messages": [{"role": "user", "content": text}]} for text in ("ab c", "the cat", "why so.", "a dog ran")]
MORE_CHATS = [{"messages": [{"role": "user", "content": f"{a} {b}"}]} for a in ("on", "at", "by", "if") for b in "wxyz"]
GREEDY = "do_sample = false, max_new_tokens = 12"


def inline(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {inline(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)


def cell_of(project, backend, generate=GREEDY, prompts=CHATS, workload="", samples=0, source="seeded:chat", **keys):
    text = f"timing.samples = {samples}\ntolerances.sampled_tokens = 800\n"
    text += f"targets.t = {inline({'backend': backend, **keys})}\n"
    text += f'[workloads.w]\nmodel = "chat"\nprompts = {inline(prompts)}\ngenerate = {{ {generate} }}\n{workload}\n'
    return project.run(text + f'[models.chat]\nsource = "{source}"\n')["w", "t"]


def told(cell):
    """It is printed too, for a failed assertion."""
    found = cell.status, cell.reason, [f"{each.kind}: {each.message}" for each in cell.findings if each.fails]
    print(*found)
    return found
