"""transformers' own generate() on PyTorch, on the CPU or a GPU."""

from __future__ import annotations

import copy
from contextlib import ExitStack
from time import perf_counter
from typing import Any

import torch
import transformers

from ..clock import Clock
from ..errors import CannotMeasure, Unsupported, under_test
from ..recorder import Recorder
from ..request import Output, Request
from . import library
from .base import Adapter
from .pytorch_hooks import Watcher
from .pytorch_locate import first_bad_op
from .pytorch_model import load_model
from .pytorch_scores import with_scores

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
NEED_A_TOKENIZER = {"stop_strings", "token_healing"}


class PyTorch(Adapter):
    def __init__(
        self, family: str, folder: str, device: str, precision: str, attention: str | None, threads: int
    ) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise Unsupported(f"no GPU: torch {torch.__version__} sees no CUDA device")
        torch.set_num_threads(threads)
        # TF32 would round fp32 products to ten bits.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self.model = load_model(family, folder, attention).to(device, DTYPES[precision])
        if self.model.device.type != device:
            raise CannotMeasure(f"the model is on {self.model.device}, not on {device}")
        self.device = f"cuda: {torch.cuda.get_device_name()}" if device == "cuda" else "cpu"
        self._defaults = copy.deepcopy(self.model.generation_config)
        self._limits = library.Limits(self.model, lambda request: self._generate(request, request.generate))

    def check(self, request: Request) -> None:
        library.require_known_options(self.model, request)
        if textual := sorted(NEED_A_TOKENIZER.intersection(request.other_options)):
            raise Unsupported(f"this target decodes without a tokenizer, so it cannot honour {', '.join(textual)}")

    def clock(self) -> Clock:
        def after_the_gpu() -> float:
            torch.cuda.synchronize()
            return perf_counter()

        return Clock() if self.device == "cpu" else Clock(after_the_gpu)

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        options = self._limits.options(request)
        if recorder:
            # Scores come only on request; the timed runs make the plain call that users make.
            options.update(return_dict_in_generate=True, output_scores=recorder.along is None)
        watcher = Watcher(self.model, request, recorder, clock)
        with ExitStack() as hooks:
            watcher.attach(hooks)
            with under_test():
                result = self._generate(request, options)
        fields = {"sequences": result} if isinstance(result, torch.Tensor) else result
        totals = fields.get("sequences_scores")
        totals = None if totals is None else totals.float().flatten().tolist()
        outputs = library.read_outputs(request, fields["sequences"].tolist(), totals, watcher.fed)
        if recorder is None or recorder.along is not None:
            return outputs
        asked = ["sequences_scores", "scores"] if request.options.num_beams > 1 else ["scores"]
        return with_scores(outputs, fields, asked, len(watcher.fed or ()), recorder.forced_steps)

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
            if "prompt_ids" in options:
                options = {**options, "prompt_ids": torch.tensor(options["prompt_ids"], device=model.device)}
            return model.generate(torch.from_numpy(request.features).to(model.device, model.dtype), **options)
        ids, mask = (torch.from_numpy(array).to(model.device) for array in request.padded())
        inputs = {"inputs_embeds": model.get_input_embeddings()(ids)} if request.feed == "embeds" else {"inputs": ids}
        if request.attention_mask:
            inputs["attention_mask"] = mask
        return model.generate(**inputs, **options)
