"""Weights are loaded in the precision that was asked for."""

import pytest


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_weights_come_in_their_precision_and_rotary_frequencies_in_fp32(workers, causal, dtype):
    loaded = workers("torch")("loading.py:dtypes", folder=str(causal / "qwen"), dtype=dtype)
    assert loaded == {"weights": [f"torch.{dtype}"], "rotary": "torch.float32"}


@pytest.mark.parametrize(
    ("family", "model", "dtype", "more"),
    [
        ("causal", None, "bfloat16", {}),
        ("whisper", "whisper", "float16", {}),
        ("opt", "opt-post-norm", "float16", {"pickled": True}),
        ("opt", "opt", "bfloat16", {"claims_a_tie": True}),
    ],
)
def test_a_model_widened_on_its_device_is_the_one_loaded_in_fp32(workers, models, family, model, dtype, more):
    source = model and str(models / model)
    found = workers("torch")("loading.py:widening", family=family, source=source, dtype=dtype, **more)
    assert found == {"stored": f"torch.{dtype}", "same_logits": True, "same_options": True}


def test_weights_stored_in_fp32_are_never_narrowed_on_their_way(workers):
    assert workers("torch")("loading.py:widening", family="causal", source=None, dtype="float32") is None
