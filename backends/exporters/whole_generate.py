"""The library's whole TensorFlow generate(), logits processors included, as one .tflite file of builtin ops."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..adapters.base import require_plain_feed
from ..adapters.tensorflow_model import TensorFlowModel, require_honoured
from ..errors import Unsupported
from ..request import Request
from ..versions import imported_versions


def export(folder: str, weights: str, out: str, example: dict[str, Any], keep_inf: bool, fp16: bool) -> dict[str, str]:
    """`example` is a request of the shape and options to bake in."""
    request = Request.parse(example)
    require_honoured(request)
    require_plain_feed(request)
    if request.options.do_sample or request.options.no_repeat_ngram_size:
        raise Unsupported("TensorFlow's generate() cannot be converted with sampling or no_repeat_ngram_size")
    loaded = TensorFlowModel(request.family, folder, weights)
    options = loaded.options(request)
    names = {"inputs": "features" if request.family == "whisper" else "ids", "attention_mask": "mask"}
    specs = {key: tf.TensorSpec(value.shape, value.dtype, names[key]) for key, value in loaded.inputs(request).items()}

    def generate(*tensors: Any) -> dict[str, Any]:
        return {"sequences": loaded.generate(dict(zip(specs, tensors, strict=True)), options)}

    # The converter needs a saved model for variables inside a loop; saving the variables alone spares a second trace.
    holder = tf.Module()
    holder.weights = list(loaded.model.weights)
    function = tf.function(generate).get_concrete_function(*specs.values())
    with tempfile.TemporaryDirectory(dir=out) as saved:
        tf.saved_model.save(holder, saved, signatures={"serving_default": function})
        converter = tf.lite.TFLiteConverter.from_saved_model(saved)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.canonicalizing_inf_as_min_max_float = not keep_inf
        if fp16:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16]
        Path(out, "generate.tflite").write_bytes(converter.convert())
    return imported_versions()
