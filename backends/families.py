"""The library's class for each family of model. Its TensorFlow twin has the same name after "TF"."""

MODEL_CLASSES = {"whisper": "WhisperForConditionalGeneration", "opt": "OPTForCausalLM"}
