"""The library's class for each family of model. Its TensorFlow twin has the same name after "TF"."""

MODEL_CLASSES = {"whisper": "WhisperForConditionalGeneration", "opt": "OPTForCausalLM"}
CAUSAL = "causal"  # any other decoder-only model, whose config.json names its class
