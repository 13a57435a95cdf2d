"""A target's `settings` reach its runtime, or are refused by name."""

import pytest

from decodebench import environments
from decodebench.environments import requirements
from decodebench.environments.memory import GPU
from decodebench.environments.workers import Worker
from decodebench.families.base import family_of
from decodebench.measure.arithmetic import judged_at, really_ran
from decodebench.runner import exit_code
from decodebench.suite import load_suite
from decodebench.suite.planning import make_plan
from decodebench.targets.base import backend_of
from tests.conftest import INSIDE

STORY = """timing.samples = 0
reference.device = "cpu"
workloads.story = { model = "opt", prompts = [[2, 9, 9, 5]], generate = { max_new_tokens = 6 } }
"""


def run(project, targets, more=""):
    """Each target's cell."""
    written = "".join(f"targets.{name} = {{ {keys} }}\n" for name, keys in targets.items())
    return {target: cell for (_, target), cell in project.run(STORY + more + written).items()}


def refused(cell, name):
    return (cell.status, cell.skipped_for, cell.findings) == ("skipped", "target", []) and name in cell.reason


def last_exit_code(project):
    return exit_code(project.store.runs()[0][-1])


@pytest.mark.slow
def test_transformers_takes_arguments_of_loading_and_of_generate(project):
    settings = 'dtype = "bfloat16", attn_implementation = "eager", torch.backends.cudnn.allow_tf32 = false'
    cells = run(
        project,
        {
            "own": f'backend = "torch-cpu", settings = {{ {settings}, no_repeat_ngram_size = 1 }}',
            "typo": 'backend = "torch-cpu", settings = { attn_implementaton = "eager" }',
        },
    )
    own = cells["own"]
    assert (own.status, own.precision, own.arithmetic, own.judged_at) == ("pass", "fp32", {"compute": "bf16"}, "bf16")
    assert own.in_force["no_repeat_ngram_size"].source == "settings"
    assert len({2, 9, 5, *own.items[0].tokens}) == 3 + len(own.items[0].tokens)
    assert refused(cells["typo"], "attn_implementaton")
    assert last_exit_code(project) == 3


@pytest.mark.slow
def test_a_bad_value_is_refused_and_is_no_crash(project):
    cells = run(
        project,
        {
            "torch": 'backend = "torch-cpu", settings = { attn_implementation = "nonsense" }',
            "old": 'backend = "torch-cpu", with = ["transformers==4.31.0"], settings.attn_implementation = "eager"',
            "tf": 'backend = "tensorflow", settings = { low_cpu_mem_usage = true }',
        },
    )
    assert refused(cells["torch"], "attn_implementation") and refused(cells["old"], "attn_implementation")
    assert refused(cells["tf"], "low_cpu_mem_usage")


def test_onnx_runtime_takes_options_entries_and_providers(project):
    saved = project.folder / "optimised.onnx"
    settings = {
        "own": f'optimized_model_filepath = "{saved}", graph_optimization_level = "ORT_ENABLE_BASIC", '
        'session.intra_op.allow_spinning = false, providers = ["CPUExecutionProvider"]',
        "intra_op_threads": "intra_op_threads = 2",
        "disable_prepackin": '"session.disable_prepackin" = "1"',
        "execution_mode": 'execution_mode = "FAST"',
        "enable_mem_pattern": 'enable_mem_pattern = "yes"',
        "NoExecutionProvider": 'providers = ["NoExecutionProvider"]',
        "use_tf32": "provider_options = { use_tf32 = 0 }",
    }
    cells = run(project, {name: f'backend = "onnxruntime", settings = {{ {own} }}' for name, own in settings.items()})
    assert (cells.pop("own").status, saved.is_file()) == ("pass", True)
    assert [name for name, cell in cells.items() if not refused(cell, name)] == []


@pytest.mark.slow
def test_openvino_takes_properties_and_says_what_it_used(project):
    settings = {
        "usual": "",
        "cached": f'CACHE_DIR = "{project.folder / "blobs"}", EXECUTION_MODE_HINT = "ACCURACY", device = "CPU"',
        "PERFORMANCE_HINTS": 'PERFORMANCE_HINTS = "LATENCY"',
        "INFERENCE_PRECISION_HINT": 'INFERENCE_PRECISION_HINT = "f3"',
        "cuda": 'device = "cuda"',
    }
    cells = run(project, {name: f'backend = "openvino", settings = {{ {own} }}' for name, own in settings.items()})
    usual, cached = cells.pop("usual"), cells.pop("cached")
    assert (usual.status, list(usual.arithmetic)) == ("pass", ["compute"])  # our export keeps its cache outside
    assert usual.precision_in_force == usual.arithmetic["compute"]
    assert (cached.status, cached.judged_at, any((project.folder / "blobs").iterdir())) == ("pass", None, True)
    assert [name for name, cell in cells.items() if not refused(cell, name)] == []


@pytest.mark.slow
def test_a_cache_inside_an_openvino_graph_is_judged_at_the_precision_that_it_has(project, causal):
    pins = requirements.parse(["optimum-intel==1.27.0", "openvino==2025.4.1", "transformers==4.57.6"])
    with Worker(environments.ensure("torch", extra=pins)) as worker:
        worker.task(
            f"{INSIDE}/optimum_intel_export.py:export", folder=str(causal / "qwen"), out=str(project.folder / "ir")
        )
    keys = 'backend = "openvino", artifact = "ir", workloads = ["lm"], settings = { INFERENCE_PRECISION_HINT = "f32"'
    more = f'models.lm.source = "{causal / "qwen"}"\nworkloads.lm = {{ model = "lm", prompts = ["The harbour"] }}\n'
    caches = {"usual": "", "narrow": ', KV_CACHE_PRECISION = "u8"', "wide": ', KV_CACHE_PRECISION = "f32"'}
    cells = run(project, {name: f"{keys}{cache} }}" for name, cache in caches.items()}, more)
    assert {name: (cell.status, cell.arithmetic["cache"], cell.judged_at) for name, cell in cells.items()} == {
        "usual": ("pass", "fp16", "fp16"),  # as optimum-intel writes into the file
        "narrow": ("pass", "int8", "fp16"),
        "wide": ("pass", "fp32", None),
    }
    assert cells["wide"].logit_error < 0.005 < cells["narrow"].logit_error


@pytest.mark.parametrize("backend", ["tflite-x86", pytest.param("tflite-arm", marks=pytest.mark.slow)])
def test_tflite_takes_the_interpreters_arguments(project, backend):
    settings = {
        "own": 'experimental_op_resolver_type = "BUILTIN_WITHOUT_DEFAULT_DELEGATES", num_threads = 1',
        "num_thread": "num_thread = 2",
        "num_threads": 'num_threads = "two"',
        "experimental_delegates": 'experimental_delegates = ["libabsent.so"]',
    }
    cells = run(project, {name: f'backend = "{backend}", settings = {{ {own} }}' for name, own in settings.items()})
    assert cells.pop("own").status == "pass"
    assert [name for name, cell in cells.items() if not refused(cell, name)] == []


@pytest.mark.parametrize(
    "keys",
    [
        'backend = "ctranslate2", settings.device = "cuda"',
        'backend = "onnxruntime", settings.device = "cuda"',
        'backend = "onnxruntime", settings.providers = [["CUDAExecutionProvider", { use_tf32 = 0 }]]',
    ],
)
def test_a_gpu_among_the_settings_needs_one_and_takes_its_memory(project, stand_in_gpus, keys):
    stand_in_gpus(visible="")
    cell = run(project, {"gpu": keys, "cpu": 'backend = "onnxruntime"'})["gpu"]
    assert (cell.status, cell.skipped_for, last_exit_code(project)) == ("skipped", "set-up", 0)
    stand_in_gpus()
    plan = make_plan(load_suite(project.folder / "decodebench.toml"))
    backend = backend_of(plan.targets["gpu"])
    assert (backend.obstacle(), backend.need(family_of(plan.cases["story"]).checkpoint).places) == (None, (GPU,))


def test_tf32_is_left_to_cudas_provider(workers):
    assert workers("onnxruntime")("onnx_devices.py:on_cuda", settings={}) == [{}, {"compute": "tf32"}]
    switched_off = {"provider_options": {"use_tf32": False}}
    assert workers("onnxruntime")("onnx_devices.py:on_cuda", settings=switched_off) == [{"use_tf32": 0}, {}]


@pytest.mark.parametrize(("card", "override", "precision"), [(0, "1", "fp32"), (1, "1", "fp16"), (1, "0", "fp32")])
def test_tf32_counts_only_on_a_card_that_has_it(stand_in_gpus, monkeypatch, card, override, precision):
    stand_in_gpus(visible=card)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", override)
    assert judged_at("fp32", really_ran({"compute": "tf32"})) == precision
    assert judged_at("int8", really_ran({"compute": "tf32"})) == "int8"


@pytest.mark.runtimes
def test_tf32_is_left_to_torchs_switches():
    steps = [
        ({}, ["fp32", "tf32"]),
        ({"torch": {"backends": {"cudnn": {"allow_tf32": False}}}}, ["fp32", "fp32"]),
        ({"float32_matmul_precision": "high"}, ["tf32", "tf32"]),
    ]
    with Worker(environments.ensure("torch"), threads=1) as worker:  # of its own, since the switches stay
        for settings, expected in steps:
            assert worker.task(f"{INSIDE}/torch_switches.py:computes_in", settings=settings) == expected
