"""A plugin for calibrate_sampling.py: it samples at `ratio` times the right temperature, and shows only tokens."""

import runpy
from dataclasses import replace
from pathlib import Path
from typing import Any

from backends.decoder.loop import decode
from backends.request import Request


class Sampler:
    def __init__(self, folder: str, ratio: float) -> None:
        self._model = runpy.run_path(str(Path(__file__).parents[1] / "examples/numpy_opt.py"))["NumpyOpt"](folder)
        self._ratio = ratio

    def generate(self, request: Request, recorder: Any) -> list[list[int]]:
        options = replace(request.options, temperature=request.options.temperature * self._ratio)
        return [results[0].tokens for results in decode(self._model, *request.padded(), options, request.seed)]


def load(family: str, folder: str, settings: dict[str, Any]) -> Sampler:
    return Sampler(folder, settings["ratio"])
