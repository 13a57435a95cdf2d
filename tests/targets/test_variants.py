"""TensorFlow, whole-graph files, ARM, reduced precision and users' own files, on tiny models."""

import getpass
import shutil
import socket
import subprocess
import time

import pytest
from safetensors.numpy import load_file, save_file

from decodebench import environments
from decodebench.environments import arm
from decodebench.support import cache

WORKLOADS = """
[workloads.greedy]
model = "opt"
prompts = ["A prompt", [2, 9]]
generate = { max_new_tokens = 5 }

[workloads.beams]
model = "opt"
prompts = ["Beams"]
generate = { max_new_tokens = 4, num_beams = 3 }

[workloads.speech]
model = "whisper"
inputs = "a.wav"
generate = { language = "zh", max_new_tokens = 5 }

[workloads.speech-beams]
model = "whisper"
inputs = "b.wav"
generate = { language = "en", num_beams = 3, max_new_tokens = 4 }

[timing]
samples = 1
"""


def run(project, target, workloads=(), more="", **options):
    cells = project.run(f"{WORKLOADS}{more}\n[targets.it]\n{target}\n", workloads=workloads, **options)
    return {workload: cell for (workload, _), cell in cells.items()}


def assert_all_equal_the_reference(cells):
    assert cells
    for name, cell in cells.items():
        assert (cell.status, cell.reason, cell.findings, cell.token_accuracy) == ("pass", None, [], 1), name


def cached_file(cell, name):
    files = (cache.root() / "artifacts").glob(f"*/{name}")
    return next(path for path in files if cache.file_digest(path) == cell.artifacts[name])


@pytest.mark.slow
def test_tensorflow_is_caught_ignoring_an_untied_output_layer(project):
    assert run(project, 'backend = "tensorflow"', ["greedy"])["greedy"].reason == "token-mismatch"


def test_tensorflow(project, tied):
    project.models = tied
    pickled = '[workloads.pickled]\nmodel = "opt-post-norm"\nprompts = ["Bin"]\ngenerate = { max_new_tokens = 3 }'
    cells = run(project, 'backend = "tensorflow"', more=pickled)
    assert_all_equal_the_reference(cells)
    assert cells["beams"].checks["beam-scores"] == cells["speech-beams"].checks["live-beams"] == "passed"
    assert cells["greedy"].versions["transformers"].startswith("4.")


@pytest.mark.parametrize(
    ("target", "pins", "words"),
    [
        ('backend = "tensorflow"', ["transformers==5.27.1"], "transformers 5 has no TensorFlow"),
        ('backend = "tflite-x86"\ngraph = "generate"', ["transformers==5.27.1"], "transformers 5 has no TensorFlow"),
        ('backend = "onnxruntime"', ["transformers==4.31.0"], "needs transformers>=4.52"),
        ('backend = "onnxruntime"\nprecision = "bf16"', [], "has no bf16"),
    ],
)
def test_what_a_target_cannot_take_is_skipped_with_the_reason(project, target, pins, words):
    cell = run(project, target, ["greedy"], pins=pins)["greedy"]
    assert cell.status == "skipped" and words in cell.reason


@pytest.mark.parametrize("target", ['backend = "torch-cuda"', 'backend = "onnxruntime"\nprovider = "cuda"'])
def test_cuda_runs_on_a_gpu_or_is_skipped(project, target):
    cells = run(project, target)
    if environments.gpus():
        assert_all_equal_the_reference(cells)
        assert all(cell.placement.device.startswith("cuda") for cell in cells.values())
    else:
        assert {(cell.status, cell.reason[:6]) for cell in cells.values()} == {("skipped", "no GPU")}


def test_an_option_that_the_numpy_decoder_lacks_is_never_dropped(project):
    odd = '[workloads.odd]\nmodel = "opt"\nprompts = ["x"]\ngenerate = { do_sample = true, typical_p = 0.5 }'
    cell = run(project, 'backend = "onnxruntime"', ["odd"], odd)["odd"]
    assert (cell.status, cell.reason) == ("skipped", "the NumPy decoder does not implement typical_p")


@pytest.mark.parametrize(
    ("target", "least_error"),
    [
        ('backend = "torch-cpu"\nprecision = "fp16"\nattention = "eager"', 1e-4),
        ('backend = "torch-cpu"\nprecision = "bf16"\nattention = "sdpa"', 1e-3),
        ('backend = "onnxruntime"\nprecision = "fp16"', 1e-4),
        ('backend = "onnxruntime"\nprecision = "int8"', 1e-3),
        ('backend = "tflite-x86"\nprecision = "fp16"', 1e-4),
        ('backend = "tflite-x86"\nprecision = "int8"', 1e-3),
        ('backend = "tflite-x86"\nprecision = "int8"\nruntime = "tflite-runtime"', 1e-3),
    ],
)
@pytest.mark.slow
def test_reduced_precision_really_rounds_and_passes(project, target, least_error):
    cell = run(project, target, ["greedy"])["greedy"]
    assert cell.status == "pass", (cell.reason, cell.findings)
    assert least_error < cell.logit_error < 1


@pytest.mark.slow
def test_the_old_tflite_runtime(project):
    cells = run(project, 'backend = "tflite-x86"\nruntime = "tflite-runtime"')
    assert_all_equal_the_reference(cells)
    assert cells["greedy"].versions["tflite-runtime"] == "2.14.0"


@pytest.fixture(scope="module")
def whole_graph(shared_project, tied):
    shared_project.models = tied
    return run(shared_project, 'backend = "tflite-x86"\ngraph = "generate"', ["beams", "speech"])


def test_whole_generate_files(whole_graph):
    assert_all_equal_the_reference(whole_graph)
    assert whole_graph["speech"].checks["finite-scores"] == "unobservable"
    assert "tensorflow" in whole_graph["speech"].exporter_versions


def test_a_users_tflite_is_checked_against_the_workloads_options(project, whole_graph):
    shutil.copy(cached_file(whole_graph["speech"], "generate.tflite"), project.folder / "mine.tflite")
    longer = (
        '[workloads.longer]\nmodel = "whisper"\ninputs = "a.wav"\ngenerate = { language = "zh", max_new_tokens = 9 }'
    )
    cells = run(project, 'backend = "tflite-x86"\nartifact = "mine.tflite"', more=longer)
    assert (cells["speech"].status, cells["speech"].own_artifact) == ("pass", True)
    assert "another language baked in" in cells["speech-beams"].findings[0].message
    assert "a limit of 5 baked in" in cells["longer"].findings[0].message
    assert cells["greedy"].status == "skipped"


def test_a_cut_file_fails_and_a_foreign_one_is_described(project, whole_graph):
    (project.folder / "cut.tflite").write_bytes(
        cached_file(whole_graph["speech"], "generate.tflite").read_bytes()[:9000]
    )
    cut = run(project, 'backend = "tflite-x86"\nartifact = "cut.tflite"', ["speech"])["speech"]
    assert (cut.status, cut.findings[0].kind) == ("fail", "crash")
    assert "the model did not load" in cut.findings[0].message
    steps = run(project, 'backend = "tflite-x86"', ["speech"])["speech"]
    shutil.copy(cached_file(steps, "encoder.tflite"), project.folder)
    foreign = run(project, 'backend = "tflite-x86"\nartifact = "encoder.tflite"', ["speech"])["speech"]
    assert foreign.status == "error"
    assert "Found: encode(features float32[1, 16, 100])" in foreign.reason and "Accepted:" in foreign.reason


@pytest.fixture
def emulator():
    if arm.obstacle() or arm.is_native():
        pytest.skip(arm.obstacle() or "this machine is ARM itself")


def test_arm_runs_real_aarch64_code_and_reuses_its_results(project, emulator):
    cells = run(project, 'backend = "tflite-arm"')
    assert_all_equal_the_reference(cells)
    speech = cells["speech"]
    assert (speech.placement.arch, speech.placement.parts) == ("aarch64", {"encoder": "x86_64", "decoder": "aarch64"})
    assert speech.latency.emulated
    counted = speech.instructions
    assert (counted.encoder, counted.total, counted.core) == (None, counted.prefill + counted.steps, "cortex-a72")
    assert (counted.tokens, counted.per_token) == (5, round(counted.total / 5))
    # The prefix's four tokens, and a step for each token but the first, are calls of one graph.
    assert counted.prefill == pytest.approx(counted.steps, rel=0.005)
    again = run(project, 'backend = "tflite-arm"', ["speech"])["speech"]
    assert again.placement.reused and (again.items, again.instructions) == (speech.items, counted)
    shutil.copy(project.folder / "c.wav", project.folder / "a.wav")
    assert run(project, 'backend = "tflite-arm"', ["speech"])["speech"].items[0].traces != speech.items[0].traces


@pytest.mark.slow
def test_arm_with_its_own_encoder_on_the_old_runtime_and_another_core(project, emulator):
    cells = run(
        project, 'backend = "tflite-arm"\nruntime = "tflite-runtime"\nencoder = "arm"\ncore = "cortex-a53"', ["speech"]
    )
    assert_all_equal_the_reference(cells)
    assert (set(cells["speech"].placement.parts.values()), cells["speech"].placement.core) == (
        {"aarch64"},
        "cortex-a53",
    )
    counted = cells["speech"].instructions
    assert counted.total == counted.encoder + counted.prefill + counted.steps and counted.encoder > 0


def test_a_whole_generate_file_on_arm_is_counted_as_one(project, whole_graph, emulator):
    shutil.copy(cached_file(whole_graph["speech"], "generate.tflite"), project.folder / "mine.tflite")
    cell = run(project, 'backend = "tflite-arm"\nartifact = "mine.tflite"', ["speech"])["speech"]
    counted = cell.instructions
    assert (cell.status, counted.encoder, counted.prefill, counted.steps) == ("pass", None, None, None)
    assert counted.total > counted.per_token > 0


@pytest.mark.slow
def test_xnnpack_forced_to_fp16(project, emulator):
    cell = run(project, 'backend = "tflite-arm"\nforce_fp16 = true', ["greedy"])["greedy"]
    assert cell.status == "pass", (cell.reason, cell.findings)
    assert cell.logit_error > 1e-3
    assert cell.instructions.core == "cortex-a76"


@pytest.mark.slow
def test_a_layer_norm_that_overflows_without_nan_fails_in_forced_fp16_alone(project, emulator):
    project.models = shutil.copytree(project.models, project.folder / "outlier")
    path = project.models / "opt/model.safetensors"
    weights = load_file(path)
    weights["model.decoder.embed_positions.weight"][:, 0] = 300  # fits fp16, and its square does not
    save_file(weights, path, metadata={"format": "pt"})
    assert run(project, 'backend = "tflite-arm"', ["greedy"])["greedy"].status == "pass"
    cell = run(project, 'backend = "tflite-arm"\nforce_fp16 = true', ["greedy"])["greedy"]
    assert cell.status == "fail" and cell.reason in ("token-mismatch", "score-mismatch")


@pytest.fixture
def ssh(tmp_path):
    """An ssh command that reaches a server of this test's own, on loopback."""
    sshd = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
    if not sshd:
        pytest.skip("sshd is not installed")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    subprocess.run(["mkdir", "-p", "/run/sshd"], capture_output=True)  # sshd wants it only when run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={tmp_path}/key", f"AuthorizedKeysFile={tmp_path}/key.pub"]
    server += ["StrictModes=no", "PidFile=none", "PasswordAuthentication=no", "UsePAM=yes"]
    client = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes", "ConnectionAttempts=20"]
    with subprocess.Popen([sshd, "-D", "-f", "/dev/null", *(f"-o{each}" for each in server)]) as process:
        time.sleep(0.2)
        login = ["-i", f"{tmp_path}/key", "-p", str(port), f"{getpass.getuser()}@127.0.0.1"]
        yield ["ssh", "-F", "/dev/null", *(f"-o{each}" for each in client), *login]
        process.terminate()


def test_a_board_over_ssh_is_sent_the_worker_and_its_files(project, emulator, ssh):
    board = project.folder / "board"
    launch = [*ssh, f"DECODEBENCH_CACHE={board}", *arm.ensure("litert").command]
    cells = run(project, f'backend = "tflite-arm"\nlaunch = {launch}', ["speech"])
    assert_all_equal_the_reference(cells)
    assert (cells["speech"].instructions, cells["speech"].notes) == (None, [])
    assert (cells["speech"].placement.remote, cells["speech"].placement.arch) == (True, "aarch64")
    assert {path.name for path in board.rglob("*.tflite")} == {"encoder.tflite", "decoder.tflite"}


def test_an_arm_target_that_lands_on_x86_is_an_error(project, emulator):
    python = environments.ensure("litert").command[0]
    cell = run(project, f'backend = "tflite-arm"\npython = "{python}"', ["greedy"])["greedy"]
    assert cell.status == "error" and "not on ARM" in cell.reason
