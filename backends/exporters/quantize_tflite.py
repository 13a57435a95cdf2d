"""fp16 weights and dynamic int8 for .tflite files."""

from __future__ import annotations

from pathlib import Path

from ai_edge_quantizer import algorithm_manager, qtyping, quantizer, recipe_manager

from ..versions import imported_versions

GRANULARITIES = {"tensor": qtyping.QuantGranularity.TENSORWISE, "channel": qtyping.QuantGranularity.CHANNELWISE}


def quantize(source: str, out: str, precision: str, granularity: str) -> dict[str, str]:
    recipe, every_op = recipe_manager.RecipeManager(), qtyping.TFLOperationName.ALL_SUPPORTED
    if precision == "fp16":
        cast = algorithm_manager.AlgorithmName.FLOAT_CASTING
        recipe.add_weight_only_config(".*", every_op, num_bits=16, algorithm_key=cast)
    else:
        recipe.add_dynamic_config(".*", every_op, num_bits=8, granularity=GRANULARITIES[granularity])
    for path in Path(source).glob("*.tflite"):
        result = quantizer.Quantizer(str(path), recipe.get_quantization_recipe()).quantize()
        Path(out, path.name).write_bytes(result.quantized_model)
    return imported_versions()
