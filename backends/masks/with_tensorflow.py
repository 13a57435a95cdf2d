"""The ways of masking in TensorFlow, and transformers' own TF logits processors: run eagerly, or converted."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import Unsupported, under_test
from .fills import fill_value

_DTYPES = {"fp32": tf.float32, "fp16": tf.float16, "bf16": tf.bfloat16}


def _way(recipe: dict[str, Any]) -> Callable[..., Any]:
    way = recipe["way"]

    def mask(scores: Any, banned: Any) -> Any:
        fill = tf.constant(fill_value(recipe["fill"], recipe.get("lowest", float(scores.dtype.min))), scores.dtype)
        if way in ("scatter", "scatter-twice"):
            places = tf.stack([tf.zeros_like(banned), banned], axis=1)
            return tf.tensor_scatter_nd_update(scores, places, tf.fill(banned.shape, fill))
        if way.endswith("select"):
            return tf.where(banned, fill, scores)
        if way == "multiply":
            return scores + tf.cast(banned, scores.dtype) * fill
        return scores + tf.where(banned, fill, tf.zeros_like(fill))

    def apply(scores: Any, first: Any, second: Any = None) -> Any:
        for banned in (first,) if second is None else (first, second):
            scores = mask(scores, banned)
        return tf.nn.softmax(scores) if way.startswith("empty-row") else scores

    return apply


def _processors(recipe: dict[str, Any]) -> Callable[..., Any]:
    import transformers

    try:
        chain = [getattr(transformers, name) for name, _ in recipe["processors"]]
    except AttributeError as error:
        raise Unsupported(f"transformers {transformers.__version__} lacks this processor: {error}") from error
    with under_test():
        chain = [kind(*arguments) for kind, (_, arguments) in zip(chain, recipe["processors"], strict=True)]

    def apply(scores: Any, ids: Any, length: Any) -> Any:
        for processor in chain:
            scores = processor(ids, scores, length[0])  # a scalar input crashes LiteRT on aarch64
        return scores

    return apply


def _graph(recipe: dict[str, Any]) -> Callable[..., dict[str, Any]]:
    apply = _processors(recipe) if recipe["processors"] else _way(recipe)

    def graph(**inputs: Any) -> dict[str, Any]:
        scores = apply(**inputs)
        return {"scores": scores, "token": tf.argmax(scores, -1, tf.int32)}

    return graph


def run(recipe: dict[str, Any], probes: list[dict[str, np.ndarray]]) -> list[dict[str, np.ndarray]]:
    graph, results = _graph(recipe), []
    for probe in probes:
        inputs = {name: tf.constant(value) for name, value in probe.items()}
        with under_test():
            outputs = graph(**{**inputs, "scores": tf.cast(inputs["scores"], _DTYPES[recipe["precision"]])})
        results.append({"scores": tf.cast(outputs["scores"], tf.float32).numpy(), "token": outputs["token"].numpy()})
    return results


def convert(recipe: dict[str, Any], probes: list[dict[str, np.ndarray]], path: str) -> None:
    """The graph is traced in fp32; the converter makes fp16 constants, or int8 calibrated on the probes."""
    root = tf.Module()
    root.graph = tf.function(_graph(recipe))
    inputs = {name: tf.TensorSpec(value.shape, value.dtype, name) for name, value in probes[0].items()}
    with under_test():
        converter = tf.lite.TFLiteConverter.from_concrete_functions([root.graph.get_concrete_function(**inputs)], root)
        if recipe["keep_inf"]:
            converter.canonicalizing_inf_as_min_max_float = False
        if recipe["precision"] != "fp32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if recipe["precision"] == "fp16":
            converter.target_spec.supported_types = [tf.float16]
        if recipe["precision"] == "int8":
            converter.representative_dataset = lambda: iter(probes)
        contents = converter.convert()
    if recipe["precision"] == "int8" and not _holds_int8(contents):
        raise Unsupported("the quantiser left the whole graph in float")
    Path(path).write_bytes(contents)


def _holds_int8(contents: bytes) -> bool:
    from tensorflow.lite.python import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(contents, 0)
    return any(tensor.type == schema.TensorType.INT8 for graph in model.subgraphs for tensor in graph.tensors)
