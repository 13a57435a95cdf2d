"""What the CUDA paths do, as far as that can be seen without a GPU."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from decodebench import environments
from decodebench.environments import requirements
from decodebench.measure.latency import samples_of
from decodebench.measure.sessions import Session

STORY = 'workloads.story = { model = "opt", prompts = ["a"], generate = { max_new_tokens = 2 } }\ntiming.samples = 1\n'
ON_THE_CPU = 'reference.device = "cpu"\n'


def test_nodes_that_compute_are_counted_and_outputs_stay_where_they_are(workers, tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["y"]),
        helper.make_node("Shape", ["x"], ["size"]),
        helper.make_node("Abs", ["size"], ["same"]),  # arithmetic on a shape
        helper.make_node("Reshape", ["y", "same"], ["z"]),
    ]
    x, z = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 2]) for name in "xz")
    graph = helper.make_graph(nodes, "g", [x], [z], [numpy_helper.from_array(2 * np.eye(2, dtype=np.float32), "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), tmp_path / "m.onnx")
    assert workers("onnxruntime")("onnx_devices.py:placed", path=str(tmp_path / "m.onnx")) == {
        "nodes": {"cpu": {"MatMul": 1, "Reshape": 1}},
        "stays": True,
        "rows": [[8, 10], [8, 10], [0, 2]],
    }


@pytest.mark.parametrize("strays", [{}, {"cpu": {"MatMulInteger": 12}}])
def test_a_time_counts_as_the_gpus_only_if_every_node_ran_there(project, monkeypatch, strays):
    call, nodes = Session.call, {"cuda": {"Add": 30}, **strays}

    def as_on_a_gpu(session, op, request, **arguments):
        reply = call(session, op, request, **arguments)
        if "onnx" not in session.launch.adapter:
            return reply
        session.facts = session.facts | {"device": "cuda"}
        return reply | {"nodes": nodes}

    monkeypatch.setattr(Session, "call", as_on_a_gpu)
    cell = project.run(STORY, targets=["onnxruntime"])["story", "onnxruntime"]
    assert (cell.status, cell.placement.nodes) == ("pass", nodes)
    assert (cell.placement.device, cell.latency is None) == (("cuda and cpu", True) if strays else ("cuda", False))
    assert any("12 MatMulInteger nodes ran on the CPU" in note for note in cell.notes) == bool(strays)


def test_peak_memory_counts_the_gpus():
    samples = samples_of([[{"total_s": 1.0, "peak_memory": 300, "peak_gpu_memory": 500}]], 0.0)
    assert (samples.peak_memory, samples.peak_gpu_memory) == (800, 500)


@pytest.mark.runtimes
def test_a_pin_of_onnxruntime_gpu_still_brings_cuda_and_cudnn():
    pins = requirements.parse(["onnxruntime-gpu==1.23.2"])
    lock = environments.resolve("onnxruntime-cuda", pins, {}).pins
    assert {"nvidia-cuda-runtime-cu12", "nvidia-cudnn-cu12"} <= set(lock)


def test_onnx_runtime_does_not_take_the_cpu_when_its_provider_raises(workers):
    tried = workers("onnxruntime")("onnx_devices.py:providers_tried")
    assert tried == {"providers": [["CUDAExecutionProvider"]], "raised": "CannotMeasure"}


def test_the_driver_tells_the_gpu_memory_of_a_runtime_that_keeps_no_count(project, monkeypatch, stand_in_gpus):
    started = Session._started

    def as_on_a_gpu(session):
        worker = started(session)
        if "onnx" in session.launch.adapter:
            session.facts["device"] = "cuda"
            monkeypatch.setenv("STAND_IN_PID", str(worker.pid))
        return worker

    stand_in_gpus()
    monkeypatch.setattr(Session, "_started", as_on_a_gpu)
    cell = project.run(STORY + ON_THE_CPU, targets=["onnxruntime"])["story", "onnxruntime"]
    assert (cell.machine.gpus, cell.latency.processes[0].peak_gpu_memory) == (["Tesla T4"], 3 * 2**20)


def test_a_driver_that_is_too_old_is_an_error_that_says_so(project, stand_in_gpus):
    stand_in_gpus(driver="550.54.15")
    (cell,) = project.run(STORY + ON_THE_CPU + 'targets.gpu = { backend = "onnxruntime", provider = "cuda" }').values()
    assert cell.status == "error" and "needs NVIDIA driver 580 or later, and this machine has 550" in cell.reason


@pytest.mark.parametrize("runtime", ["nvidia-cuda-runtime-cu12==12.9.79", "numpy==2.4.6"])
def test_a_build_that_fits_the_driver_is_taken(monkeypatch, runtime):
    monkeypatch.setattr(environments.nvidia, "driver", lambda: 550)
    assert environments.require_driver_for(requirements.parse([runtime])) is None
