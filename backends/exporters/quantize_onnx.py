"""Dynamic int8 for the products with weights in .onnx files."""

from __future__ import annotations

from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

from ..versions import imported_versions


def quantize(source: str, out: str, granularity: str, spare_output_layer: bool) -> dict[str, str]:
    for path in Path(source).glob("*.onnx"):
        model = onnx.load(path)
        del model.graph.value_info[:]  # stale once the quantiser has turned Gemm into MatMul
        quantize_dynamic(
            model,
            Path(out, path.name),
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=_outlier_products(model.graph) if spare_output_layer else [],
            per_channel=granularity == "channel",
            weight_type=QuantType.QUInt8,  # signed weights saturate on x86 processors without VNNI
            use_external_data_format=True,
        )
    return imported_versions()


def _outlier_products(graph: onnx.GraphProto) -> list[str]:
    """The output layer, and each block's last: ONNX Runtime scales a whole input by its largest value."""
    shapes = {each.name: each.dims for each in graph.initializer}
    # A Gemm's weights are [outputs, inputs], and the quantiser renames it when it turns it into a MatMul.
    gemms = [(node.name, shapes.get(node.input[1], (0, 0))) for node in graph.node if node.op_type == "Gemm"]
    narrowing = [f"{name}_MatMul" for name, (outputs, inputs) in gemms if inputs > outputs]
    return narrowing + [node.name for node in graph.node if node.op_type == "MatMul"][-1:]
