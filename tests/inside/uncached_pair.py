"""Whisper as teams convert it: an encoder, and a decoder that takes all the tokens so far."""

from pathlib import Path

import tensorflow as tf

from backends.adapters.tensorflow_model import TensorFlowModel


def convert(folder, out):
    model = TensorFlowModel("whisper", folder, f"{folder}/model.safetensors").model
    states = tf.TensorSpec([1, 50, 32])

    def save(name, function, *inputs):
        concrete = tf.function(function).get_concrete_function(*inputs)
        Path(out, name).write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert())

    def decode(states, ids):
        hidden = model.model.decoder(tf.cast(ids, tf.int32), encoder_hidden_states=states, use_cache=False)[0]
        return tf.matmul(hidden, model.get_output_embeddings().weights[0], transpose_b=True)

    save("tiny-encoder.tflite", lambda features: model.model.encoder(features)[0], tf.TensorSpec([1, 16, 100]))

    def decode_any_length(states, ids):
        length = tf.shape(ids)[1]
        padded = tf.reshape(tf.pad(ids, [[0, 0], [0, 32 - length]]), [1, 32])
        return decode(states, padded)[:, :length]

    save("tiny-decoder.tflite", decode_any_length, states, tf.TensorSpec([1, None], tf.int64))
    Path(out, "fixed").mkdir()
    save("fixed/d.tflite", lambda ids, states: decode(states, ids), tf.TensorSpec([1, 12], tf.int32), states)
