"""Weights are loaded in the precision that was asked for."""

import pytest


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_weights_come_in_their_precision_and_rotary_frequencies_in_fp32(workers, causal, dtype):
    loaded = workers("torch")("loading.py:dtypes", folder=str(causal / "qwen"), dtype=dtype)
    assert loaded == {"weights": [f"torch.{dtype}"], "rotary": "torch.float32"}
