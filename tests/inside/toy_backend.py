"""A whole backend in one module: the example plugin's model under the NumPy decoder, with a key of its own."""

from pathlib import Path

from decodebench.targets.base import BACKENDS, Backend, Keys, Launch

MODEL = Path(__file__).parents[2] / "examples/numpy_opt.py"


class ToyKeys(Keys):
    colour: str = "red"


@BACKENDS.register
class Toy(Backend):
    name = "toy"
    loop = "The NumPy decoder"
    keys_type = ToyKeys
    precisions = ("fp32",)
    runtime = "torch"

    def launch(self, exporter, inputs, batch):
        settings = exporter.model | {"path": MODEL, "settings": {}}
        return Launch(self.environment(), "adapters.plugin:Plugin", settings, {"colour": self.keys.colour})
