"""A plugin written to docs/plugins.md, in both of its kinds. `settings.fault` spoils the loop's results."""

import runpy
from pathlib import Path

import numpy as np

NumpyOpt = runpy.run_path(str(Path(__file__).with_name("numpy_opt.py")))["NumpyOpt"]


class Loop:
    def __init__(self, model, fault):
        self.model, self.fault = model, fault

    def unsupported(self, request):
        return "no beams here" if request.options.num_beams > 1 else None

    def generate(self, request, recorder):
        assert request.features is None and isinstance(request.seed, int)
        if self.fault == "raises" and request.prompts[0][-1] == 9:
            raise RuntimeError("planted")
        ids, mask = request.padded()
        width, logits = ids.shape[1], self.model.start(ids, mask)
        for _ in range(request.generate["max_new_tokens"]):
            scores = (recorder.begin(ids, logits) if recorder else logits).copy()
            if self.fault != "unsuppressed":
                scores[:, request.options.suppress_tokens] = -np.inf
            if recorder:
                recorder.stage("suppress", scores)
                scores = recorder.end(scores)
            tokens = scores.argmax(-1)
            ids, logits = np.column_stack([ids, tokens]), self.model.step(tokens, np.arange(len(ids)))
        return [{"sequences": [row]} if self.fault else row for row in ids[:, width:].tolist()]


class Shifted(NumpyOpt):
    def positions(self, new):
        return super().positions(new) + 1


def load(family, folder, settings):
    if family != "opt":
        raise NotImplementedError("OPT only")
    if settings.get("loop"):
        return Loop(NumpyOpt(folder), settings.get("fault"))
    return Shifted(folder) if settings.get("fault") else NumpyOpt(folder)
