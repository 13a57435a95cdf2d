"""Decodes with the catalog's loops, and has `verify` judge their tokens."""

import json
from dataclasses import dataclass, fields
from functools import cache as remembered
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (gives NumPy a bfloat16)
import numpy as np
from rapidfuzz.distance import Levenshtein
from safetensors.numpy import load_file, save_file

import decodebench
from decodebench import environments
from decodebench.environments.workers import Worker
from decodebench.families.base import Family
from decodebench.families.inputs import Inputs
from decodebench.schema import Cell, Options
from decodebench.support import cache
from decodebench.support.scratch import scratch_folder
from decodebench.verifying.claim import Claim
from decodebench.verifying.records import from_values

from .catalog import GREEDY, MODELS, PROMPTS, SPEECH, Loop

LOOPS = Path(__file__).with_name("loops.py")
KINDS = {"int8": gguf.GGMLQuantizationType.Q8_0, "q4_0": gguf.GGMLQuantizationType.Q4_0}
ITEMS, ITEMS_OF_BEAMS, DRAWS = 8, 32, 6


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    changed: int  # tokens, by edit distance from the sound loop's in the same precision
    tokens: int


class Bed:
    """One model in one precision. `clips` are Whisper's records, without their tokens."""

    def __init__(self, model: str, precision: str, clips: list[dict[str, Any]]) -> None:
        self._source, self._precision = MODELS[model], precision
        self._records: list[Any] = clips if model == "whisper" else [{"prompt": each} for each in PROMPTS]
        self._family = Claim.checked(self._source, "fp32", {}).find_model()
        self._weights = _quantised(self._family, precision) if precision in KINDS else None

    def decode(self, loops: list[Loop]) -> None:
        """Each loop and its sound counterpart, unless an earlier run has kept their tokens."""
        jobs = {self._key(job): job for each in loops for job in (self._job(each), self._job(each, sound=True))}
        missing = {key: job for key, job in jobs.items() if not cache.entry_path("replies", key).exists()}
        if missing:
            folder, weights = self._family.checkpoint.folder, self._weights and str(self._weights / "wide.safetensors")
            given = {"folder": str(folder), "precision": self._precision, "weights": weights, "inputs": self._inputs()}
            with Worker(environments.ensure("torch"), threads=1) as worker:
                outputs = worker.task(f"{LOOPS}:decode_all", jobs=list(missing.values()), **given)
            for key, tokens in zip(missing, outputs, strict=True):
                cache.keep("replies", key, tokens)

    def judge(self, loop: Loop, with_weights: bool = True) -> Outcome:
        job = self._job(loop)
        found, sound = (cache.recall("replies", self._key(each)) for each in (job, self._job(loop, sound=True)))
        records = [self._records[at] | {"tokens": tokens} for at, tokens in zip(job["chosen"], found, strict=True)]
        weights = self._weights / "model.gguf" if self._weights and with_weights else None
        cell = decodebench.verify(self._source, records, precision=self._precision, weights=weights, **loop.declared)
        return Outcome(cell, sum(map(Levenshtein.distance, found, sound)), sum(map(len, sound)))

    def _job(self, loop: Loop, sound: bool = False) -> dict[str, Any]:
        count = ITEMS_OF_BEAMS if loop.declared.get("num_beams") else ITEMS
        chosen = list(range(len(self._records)))[loop.first :][: None if self._family.has_encoder else count]
        options = self._case(json.dumps(loop.declared)).options
        declared = {each.name: getattr(options, each.name) for each in fields(Options)}
        return {
            "chosen": chosen * (DRAWS if options.do_sample else 1),
            "options": declared if sound else declared | loop.options,
            "slip": ["", 0] if sound else list(loop.slip),
        }

    def _key(self, job: dict[str, Any]) -> str:
        records = [self._records[at] for at in job["chosen"]]
        return cache.digest(cache.file_digest(LOOPS), self._source, self._precision, records, job)

    @remembered  # noqa: B019 (a few, for the life of the script)
    def _case(self, options: str) -> Any:
        claim = Claim.checked(self._source, "fp32", json.loads(options))
        return claim.case(self._family, from_values([each | {"tokens": [0]} for each in self._records]))

    def _inputs(self) -> list[dict[str, Any]]:
        with scratch_folder() as scratch:
            inputs = Inputs(
                self._case(json.dumps(SPEECH if self._family.has_encoder else GREEDY)), scratch, self._family
            )
            requests = (inputs.request(batch) for batch in inputs.batches())
            return [{"ids": each["prompts"][0], "features": each.get("features", [None])[0]} for each in requests]


def _quantised(family: Family, precision: str) -> Path:
    """A folder with the checkpoint's matrices as the gguf package quantises them: in a GGUF file, and widened again."""

    def build(out: Path) -> None:
        writer, wide = gguf.GGUFWriter(out / "model.gguf", "planted"), {}
        for number, (name, stored) in enumerate(load_file(family.checkpoint.weights[0]).items()):
            values = stored.astype(np.float32)
            transposed = ".c_" in name and values.ndim == 2  # GPT-2's
            values = np.ascontiguousarray(values.T) if transposed else values
            if values.ndim != 2 or "wpe" in name or "embed_positions" in name:
                writer.add_tensor(f"tensor.{number}", values)
                continue
            codes = gguf.quantize(values, KINDS[precision])
            writer.add_tensor(f"tensor.{number}", codes, raw_dtype=KINDS[precision])
            values = gguf.dequantize(codes, KINDS[precision])
            wide[name] = np.ascontiguousarray(values.T) if transposed else values
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        save_file(wide, out / "wide.safetensors")

    return cache.folder("artifacts", cache.digest("planted", family.checkpoint.digest, precision), build)[0]
