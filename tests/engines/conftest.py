import pytest

from decodebench.families import seeded
from decodebench.families.base import FAMILIES
from decodebench.families.checkpoints import Checkpoint
from decodebench.suite import load_suite
from decodebench.suite.planning import plan_target
from decodebench.targets.base import backend_of
from decodebench.targets.exports import Exporter


def launch_of(name):
    family = FAMILIES["causal"](Checkpoint("seeded:chat", seeded.build("seeded:chat")))
    backend = backend_of(plan_target(load_suite("quick"), name, {}))
    return backend.launch(Exporter(family, {}, lambda: None), None, [])


@pytest.fixture(scope="session")
def llama_launch(workers):
    return launch_of("llama-cpp")


@pytest.fixture(scope="session")
def genai_folder(workers):
    return launch_of("onnxruntime-genai").settings["folder"]


@pytest.fixture(scope="session")
def llama_server(llama_launch):
    return llama_launch.settings["program"]


@pytest.fixture(scope="session")
def gguf(llama_launch):
    """Of the seeded chat model, in fp16."""
    return llama_launch.settings["path"]
