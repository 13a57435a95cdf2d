"""A whole-generate file for OPT, made in the tensorflow environment, whose tokens may move on at every call."""

from pathlib import Path

import tensorflow as tf


class Generate(tf.Module):
    def __init__(self, tokens, drift):
        self.tokens, self.drift, self.moved = tokens, drift, tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([1, 2], tf.int32, name) for name in ("ids", "mask")])
    def generate(self, ids, mask):
        moved = self.moved.assign_add(self.drift) - self.drift
        return {"sequences": tf.concat([ids * mask, tf.constant([self.tokens]) + moved], 1)}


def save(path, tokens, drift):
    model = Generate(tokens, drift)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.generate.get_concrete_function()], model)
    Path(path).write_bytes(converter.convert())
