"""A plugin: transformers' long-form loop, with the slip that the workload's seed names."""

from dataclasses import asdict, replace
from unittest.mock import patch

from long_form_slips import SLIPS

from backends.adapters.pytorch import PyTorch


class Loop:
    long_form = True

    def __init__(self, folder):
        self.library = PyTorch("whisper", folder, "cpu", "fp32", None, 1)

    def generate(self, request, recorder):
        slip, model = SLIPS[request.seed], self.library.model
        split = model._retrieve_segment
        dropped = {"forgets": "condition_on_prev_tokens", "never-skips": "no_speech_threshold"}.get(slip)
        generate = {key: value for key, value in request.generate.items() if key != dropped}
        if slip == "never-retries":
            generate["temperature"] = 0.0

        def split_wrongly(**given):
            if slip == "no-offset":
                given["time_offset"] = 0 * given["time_offset"]
            segments, covered = split(**given)
            return segments, {"whole-windows": given["seek_num_frames"][given["prev_idx"]], "stops": 999}.get(
                slip, covered
            )

        with patch.object(model, "_retrieve_segment", split_wrongly):
            outputs = self.library.decode(replace(request, generate=generate))
        if slip == "only-tokens":
            return [output.sequences[0] for output in outputs]
        if slip == "late":
            outputs = [replace(each, token_times=[time + 0.3 for time in each.token_times]) for each in outputs]
        return list(map(asdict, outputs))


def load(family, folder, settings):
    return Loop(folder)
