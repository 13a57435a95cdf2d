"""transformers' own generate() on PyTorch, on the CPU or a GPU."""

from __future__ import annotations

import copy
import inspect
from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import Any

import torch
import transformers

from ..clock import Clock
from ..errors import CannotMeasure, Unsupported, under_test
from ..recorder import Recorder
from ..request import Output, Request
from ..settings import under_settings
from . import library
from .base import Adapter, require_short
from .library_processor import LibraryProcessor
from .pytorch_devices import load_onto, require_gpu
from .pytorch_hooks import Watcher
from .pytorch_locate import first_bad_op
from .pytorch_scores import with_scores
from .pytorch_settings import DTYPES, RELEASE, apply, arithmetic_of
from .pytorch_windows import LOOP, WindowWatcher, has_loop_for

NEED_A_TOKENIZER = {"stop_strings", "token_healing"}


class PyTorch(Adapter):
    def __init__(
        self,
        family: str,
        folder: str,
        device: str,
        precision: str,
        attention: str | None,
        threads: int | None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        if device == "cuda":
            require_gpu(DTYPES[precision])
        if threads:  # otherwise the worker's variables say how many
            torch.set_num_threads(threads)

        def load(given: dict[str, Any]) -> tuple[Any, dict[str, str]]:
            dtype, arguments = apply(given, precision)
            model = load_onto(device, family, folder, attention, dtype, **arguments)
            return model, arithmetic_of(model, dtype)

        self.model, self.arithmetic = under_settings(load, settings or {}, RELEASE)
        if self.model.device.type != device:
            raise CannotMeasure(f"the model is on {self.model.device}, not on {device}")
        self.device = f"cuda: {torch.cuda.get_device_name()}" if device == "cuda" else "cpu"
        self.long_form = hasattr(self.model, LOOP)
        self.processor = LibraryProcessor(family, folder)
        self._defaults = copy.deepcopy(self.model.generation_config)
        self._limits = library.Limits(self.model, lambda request: self._generate(request, request.generate))

    def check(self, request: Request) -> None:
        library.require_known_options(self.model, request)
        if not has_loop_for(self.model, request):
            require_short(request)
        if textual := sorted(NEED_A_TOKENIZER.intersection(request.other_options)):
            raise Unsupported(f"this target decodes without a tokenizer, so it cannot honour {', '.join(textual)}")

    def clock(self) -> Clock:
        def after_the_gpu() -> float:
            torch.cuda.synchronize()
            return perf_counter()

        return Clock() if self.device == "cpu" else Clock(after_the_gpu)

    def peak_gpu_memory(self) -> int | None:
        if self.device == "cpu":
            return None
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return int(peak)

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if request.whole_clips and has_loop_for(self.model, request):
            return self._decode_whole_clips(request, recorder is not None, clock)
        options = self._limits.options(request)
        if recorder:
            # Scores come only on request; the timed runs make the plain call that users make.
            options.update(return_dict_in_generate=True, output_scores=recorder.along is None)
        # Guessed tokens pass through the processors out of turn, which fits no trace of steps.
        guesses = "prompt_lookup_num_tokens" in request.other_options
        watcher = Watcher(self.model, request, None if guesses else recorder, clock)
        with ExitStack() as hooks:
            watcher.attach(hooks)
            with under_test():
                result = self._generate(request, options)
        fields = {"sequences": result} if isinstance(result, torch.Tensor) else result
        totals = fields.get("sequences_scores")
        totals = None if totals is None else totals.float().flatten().tolist()
        if guesses and request.family != "whisper":
            watcher.fed = [[]] if request.feed == "embeds" else None
        outputs = library.read_outputs(request, fields["sequences"].tolist(), totals, watcher.fed)
        if "token_timestamps" in fields:
            outputs = list(map(_with_token_times, outputs, fields["token_timestamps"][:: len(outputs[0].sequences)]))
        if recorder is None or recorder.along is not None:
            return outputs
        asked = ["sequences_scores", "scores"] if request.options.num_beams > 1 else ["scores"]
        return with_scores(outputs, fields, asked, len(watcher.fed or ()), recorder.forced_steps)

    def _decode_whole_clips(self, request: Request, tracing: bool, clock: Clock | None) -> list[Output]:
        watcher = WindowWatcher(self.model, request, tracing, clock)
        with ExitStack() as hooks:
            if tracing or self.hooked:
                watcher.attach(hooks)
            with under_test():
                result = self._generate(request, library.as_written(request) | {"return_segments": True})
        return watcher.outputs(result)

    def locate(self, request: Request, recorder: Recorder) -> dict[str, Any]:
        if recorder.first_bad_step is None:
            return {}
        return {"origin": first_bad_op(self.model, lambda: self.decode(request))}

    def _generate(self, request: Request, options: dict[str, Any]) -> Any:
        try:
            return self._call_library(request, options)
        except ValueError as error:
            if "trust_remote_code" not in str(error) or not request.other_options:
                raise
            raise Unsupported(
                f"transformers {transformers.__version__} can honour {', '.join(request.other_options)} only with "
                "code from the hub, which is never run; pin an older release for the target and the reference"
            ) from error

    @torch.no_grad()
    def _call_library(self, request: Request, options: dict[str, Any]) -> Any:
        model = self.model
        model.generation_config = copy.deepcopy(self._defaults)  # old releases leave each call's language in it
        torch.manual_seed(request.seed)
        if request.family == "whisper":
            features = torch.from_numpy(request.features).to(model.device, model.dtype)
            return model.generate(features, **options | self._whisper_arguments(request, options))
        ids, mask = (torch.from_numpy(array).to(model.device) for array in request.padded())
        inputs = {"inputs_embeds": model.get_input_embeddings()(ids)} if request.feed == "embeds" else {"inputs": ids}
        if request.attention_mask:
            inputs["attention_mask"] = mask
        return model.generate(**inputs, **options)

    def _whisper_arguments(self, request: Request, options: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if "prompt_ids" in options:
            arguments["prompt_ids"] = torch.tensor(options["prompt_ids"], device=self.model.device)
        if request.frames and (request.is_long or options.get("return_token_timestamps")):
            assert request.features is not None
            heard = torch.arange(request.features.shape[-1]) < torch.tensor(request.frames)[:, None]
            arguments["attention_mask"] = heard.long().to(self.model.device)
        one_window = request.frames and not request.whole_clips
        if one_window and "force_unique_generate_call" in inspect.signature(self.model.generate).parameters:
            arguments["force_unique_generate_call"] = True
        return arguments


def _with_token_times(output: Output, times: torch.Tensor) -> Output:
    """Adds the generated tokens' times, dropping any leading ones that belong to the prefix."""
    count = len(output.sequences[0])
    return replace(output, token_times=times[len(times) - count :].tolist() if count <= len(times) else times.tolist())
