"""conda-forge's llama-server, on a GGUF that its own tools make."""

import json

import pytest

from decodebench.errors import UsageError
from decodebench.history import releases
from decodebench.targets.llama_cpp import BUILD
from tests.engines.suites import GREEDY, MORE_CHATS, cell_of, inline, told
from tests.judge.planting import roots

PASS = ("pass", None, [])
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama(project, *arguments, **keys):
    return cell_of(project, "llama-cpp", *arguments, **keys)


def test_a_chat_passes_with_its_scores_prompt_and_times(shared_project):
    cell = llama(shared_project, samples=2)
    assert told(cell) == PASS and cell.versions["llama-cpp"] == BUILD
    assert {cell.checks[name] for name in ("scores", "prompt", "text", "weights")} == {"passed"}
    assert cell.logit_error < 0.1 and cell.identity
    latency = cell.latency
    assert 0 < latency.wait.median_s <= latency.wait.p95_s and 0 < latency.gap.median_s <= latency.gap.p95_s
    assert latency.processes[0].peak_memory and latency.processes[0].engine_s[0] < latency.processes[0].total_s[0]
    siblings = {each.sibling for each in shared_project.store.evidence(cell.evidence).segments}
    assert len(siblings - {""}) == 2  # a second turn, and a prompt that shares the first one's start


@pytest.mark.parametrize(
    ("generate", "keys"),
    [
        ("max_new_tokens = 12", {}),
        ("max_new_tokens = 12, temperature = 0.5, top_p = 0.8", {}),
        ("do_sample = false, max_new_tokens = 40, repetition_penalty = 1.5", {"settings": {"repeat-last-n": 4}}),
        (GREEDY, {"precision": "q4_0", "settings": {"ctk": "q8_0", "ctv": "q8_0", "presence-penalty": 0.7}}),
        (GREEDY, {"precision": "int8", "settings": {"spec-type": "ngram-simple"}}),
    ],
    ids=["its defaults", "temperature last", "a window", "settings", "speculation"],
)
def test_its_sampler_is_replayed_as_it_is_defined(shared_project, generate, keys):
    cell = llama(shared_project, generate, **keys)
    assert told(cell) == PASS
    assert cell.checks.get("sampling") == (None if "do_sample" in generate else "passed")


def test_its_own_defaults_are_in_force(shared_project):
    in_force = llama(shared_project, "max_new_tokens = 2", prompts=["ab"]).in_force
    found = {name: (in_force[name].value, in_force[name].source) for name in ("temperature", "min_p")}
    assert found == {"temperature": (0.8, "runtime"), "min_p": (0.05, "runtime")}


def test_eight_requests_in_flight_pass(shared_project):
    cell = llama(shared_project, prompts=MORE_CHATS, workload="concurrency = 8", samples=1, settings={"parallel": 8})
    assert told(cell) == PASS and cell.latency.items == 16


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"chat-template": "{% for each in messages %}{{ each['content'] }}{% endfor %}"}, "prompt-mismatch"),
        ({"rope-freq-base": 1000}, "token-mismatch"),
    ],
)
def test_a_flag_that_changes_the_model_fails(shared_project, settings, kind):
    cell = llama(shared_project, prompts=MORE_CHATS[:3], settings=settings)
    assert kind in roots(cell)


@pytest.mark.parametrize(
    ("generate", "settings"), [("num_beams = 2", {}), (GREEDY, {"mirostat": 2}), (GREEDY, {"no-such-flag": True})]
)
def test_what_cannot_be_judged_is_skipped(shared_project, generate, settings):
    assert llama(shared_project, generate, settings=settings).status == "skipped"


def test_the_teams_own_binary_and_file_are_never_reused(project, gguf, llama_server):
    cell = llama(project, binary=str(llama_server), artifact=str(gguf))
    assert told(cell) == PASS and cell.own_artifact and cell.identity is None


def test_it_cannot_be_told_to_listen_elsewhere(project):
    with pytest.raises(UsageError, match="host"):
        llama(project, settings={"host": "0.0.0.0"})


@pytest.mark.slow
def test_bisect_names_the_build_that_keeps_smollm2s_system_prompt(project):
    chat = inline([{"messages": [{"role": "user", "content": "Hi"}]}])
    suite = f'models.smol.source = "{SMOL}"\ntargets.t.backend = "llama-cpp"\ntiming.samples = 0\n'
    project.write(suite + f'workloads.w = {{ model = "smol", prompts = {chat}, generate = {{ {GREEDY} }} }}\n')
    result = json.loads(project.command("bisect", "llama-cpp", "6191", BUILD, "--mended", "--json").stdout)
    assert result["mended"] and 6191 <= int(result["first_bad"]) < int(result["last_good"]) <= int(BUILD)


def test_its_builds_are_its_releases(workers):
    builds = list(map(str, releases.published("llama-cpp")))
    assert builds.index("6191") < builds.index(BUILD)
