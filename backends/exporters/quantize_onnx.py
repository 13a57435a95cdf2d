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
        in_float = _narrowing_products(model.graph)
        if spare_output_layer:
            in_float += [node.name for node in model.graph.node if node.op_type == "MatMul"][-1:]
        quantize_dynamic(
            model,
            Path(out, path.name),
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=in_float,
            per_channel=granularity == "channel",
            weight_type=QuantType.QUInt8,  # signed weights saturate on x86 processors without VNNI
            use_external_data_format=True,
        )
    return imported_versions()


def _narrowing_products(graph: onnx.GraphProto) -> list[str]:
    """Products with more inputs than outputs, as each block's last (fc2) is.

    Their inputs hold a few huge values, and ONNX Runtime gives a whole input one scale, so the rest would round to 0.
    """
    matrices = {each.name: each.dims for each in graph.initializer if len(each.dims) == 2}
    names = []
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            inputs, outputs = matrices[node.input[1]]
            name = node.name
        elif node.op_type == "Gemm" and node.input[1] in matrices:
            transposed = any(each.name == "transB" and each.i for each in node.attribute)
            inputs, outputs = matrices[node.input[1]][:: -1 if transposed else 1]
            name = f"{node.name}_MatMul"  # the quantiser renames a Gemm when it turns it into a MatMul
        else:
            continue
        if inputs > outputs:
            names.append(name)
    return names
