"""Small TFLite graphs with planted mask faults, and healthy ones. Runs in the tensorflow environment."""

from pathlib import Path

import numpy as np
import tensorflow as tf

WIDTH = 8
INF = float("inf")
MIN = float(np.finfo(np.float32).min)


def at(*places):
    return np.isin(np.arange(WIDTH), places)[None]


def scatter(x, place, fill):
    return tf.tensor_scatter_nd_update(x, [[0, place]], [fill])


def in_loop(step):
    """Five iterations that return only a token, as a whole `generate` does."""

    def graph(x, n):
        def body(i, total):
            return i + 1, total + tf.argmax(step(x + tf.cast(i, tf.float32), i, n[0]), -1, tf.int32)[0]

        return tf.while_loop(lambda i, _: i < 5, body, (0, 0))[1]

    return graph


def force_at_step(fill):
    def step(x, i, n):
        return tf.cond(i == n, lambda: scatter(tf.zeros_like(x) + fill, i, 0.0), lambda: x)

    return step


def carried_mask(x, n):
    """The mask is made in one iteration and multiplied in the next."""

    def body(i, scores):
        return i + 1, tf.where(at(2), -INF, scores * tf.cast(x > 3, tf.float32))

    return tf.while_loop(lambda i, _: i < n[0], body, (0, x))[1]


def nan_then_bad_index(x, n):
    masked = tf.where(at(1), -INF, x) * tf.cast(x > 3, tf.float32)
    return tf.gather(x[0], tf.argmax(masked, -1, tf.int32) + 100 * n)


GRAPHS = {
    "forced_inf": in_loop(force_at_step(-INF)),
    "forced_min": in_loop(force_at_step(MIN)),
    "carried_mask": carried_mask,
    "nan_then_bad_index": nan_then_bad_index,
    "same_token_twice": lambda x, n: scatter(scatter(x, 3, -INF), 3, -INF),
    "minimum_twice": lambda x, n: scatter(scatter(x, n[0], MIN), n[0] * 2, MIN),
    "different_tokens": lambda x, n: scatter(scatter(x, 3, -INF), 4, -INF),
    "select_softmax": lambda x, n: tf.nn.softmax(tf.where(x > tf.cast(n, tf.float32), -INF, x) / 0.7),
    "two_minima": lambda x, n: tf.where(x > 1, MIN, x) + tf.where(x > 2, MIN, 0.0),
    "clamped": lambda x, n: tf.maximum(tf.where(x > 1, -INF, x), -100.0) * x,
    "nan_weights": lambda x, n: tf.matmul(x, np.where(np.eye(WIDTH), np.nan, 1).astype(np.float32)),
    "overflow": lambda x, n: tf.exp(x * 100),
    "int8_mask": lambda x, n: x + tf.cast(x > 3, tf.float32) * -1e9,
    "int8_plain": lambda x, n: x + tf.cast(x > 3, tf.float32) * -2,
}


def build(folder, names):
    for name in names:
        root = tf.Module()
        root.graph = tf.function(GRAPHS[name], autograph=False)
        inputs = tf.TensorSpec([1, WIDTH], name="x"), tf.TensorSpec([1], tf.int32, name="n")
        converter = tf.lite.TFLiteConverter.from_concrete_functions([root.graph.get_concrete_function(*inputs)], root)
        converter.canonicalizing_inf_as_min_max_float = False
        if name.startswith("int8"):
            sample = {"x": np.arange(WIDTH, dtype=np.float32)[None], "n": np.ones(1, np.int32)}
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda sample=sample: [sample]
        Path(folder, f"{name}.tflite").write_bytes(converter.convert())
