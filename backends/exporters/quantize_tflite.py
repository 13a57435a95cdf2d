"""fp16 weights and dynamic int8 for .tflite files."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import algorithm_manager, qtyping, quantizer, recipe_manager
from ai_edge_quantizer.utils.tfl_flatbuffer_utils import get_tensor_data

from ..versions import imported_versions

GRANULARITIES = {"tensor": qtyping.QuantGranularity.TENSORWISE, "channel": qtyping.QuantGranularity.CHANNELWISE}
LEAST_BEHIND, ALIGNMENT = 1024, 16  # bytes


def quantize(source: str, out: str, precision: str, granularity: str, spare_output_layer: bool) -> dict[str, str]:
    every_op, algorithms = qtyping.TFLOperationName.ALL_SUPPORTED, algorithm_manager.AlgorithmName
    for path in Path(source).glob("*.tflite"):
        model, recipe = flatbuffer_utils.read_model(path), recipe_manager.RecipeManager()
        _fold_biases(model)
        if precision == "fp16":
            recipe.add_weight_only_config(".*", every_op, num_bits=16, algorithm_key=algorithms.FLOAT_CASTING)
        else:
            recipe.add_dynamic_config(".*", every_op, num_bits=8, granularity=GRANULARITIES[granularity])
            for name in _vocabulary_ops(model) if spare_output_layer else ():
                recipe.add_quantization_config(f"^{re.escape(name)};?$", every_op, algorithm_key=algorithms.NO_QUANTIZE)
        result = quantizer.Quantizer(_serialised(model), recipe.get_quantization_recipe()).quantize()
        Path(out, path.name).write_bytes(result.quantized_model)
    return imported_versions()


def _serialised(model: schema.ModelT) -> bytearray:
    """With the weights behind the flatbuffer, which itself holds 2 GiB at most."""
    weights = [(each, np.frombuffer(each.data, np.uint8)) for each in model.buffers if each.data is not None]
    weights = [(buffer, data) for buffer, data in weights if len(data) >= LEAST_BEHIND]
    for buffer, data in weights:
        buffer.data, buffer.offset, buffer.size = None, 1, len(data)  # an offset of 0 would take no room
    end = len(flatbuffer_utils.convert_object_to_bytearray(model))
    for buffer, data in weights:
        buffer.offset = end + -end % ALIGNMENT
        end = buffer.offset + len(data)
    content = flatbuffer_utils.convert_object_to_bytearray(model)
    content.extend(bytes(end - len(content)))
    for buffer, data in weights:
        np.frombuffer(content, np.uint8, len(data), buffer.offset)[:] = data
    return content


def _vocabulary_ops(model: schema.ModelT) -> list[str]:
    """The output names of the ops that read a matrix with the most rows: the output layer and its tied embeddings."""
    rows: dict[str, int] = {}
    for graph in model.subgraphs:
        for op in graph.operators or ():
            tensors = (graph.tensors[index] for index in op.inputs if index >= 0)
            for matrix in (each for each in tensors if model.buffers[each.buffer].data is not None):
                if matrix.shape is not None and len(matrix.shape) == 2:
                    rows[graph.tensors[op.outputs[0]].name.decode()] = matrix.shape[0]
    return [name for name, count in rows.items() if count == max(rows.values())]


def _fold_biases(model: schema.ModelT) -> None:
    """Without constant folding, the converter leaves products of two constants where it moved a layer norm's bias
    into the next layer. The quantiser would make both operands int8, which no runtime accepts."""
    for graph in model.subgraphs:
        for op in list(graph.operators or ()):
            if flatbuffer_utils.opcode_to_name(model, op.opcodeIndex) != "FULLY_CONNECTED":
                continue
            operands = [get_tensor_data(graph.tensors[index], model.buffers) for index in op.inputs if index >= 0]
            if any(each is None for each in operands) or op.builtinOptions.fusedActivationFunction:
                continue
            values, weights, *bias = operands
            folded = schema.BufferT()
            folded.data = (values.reshape(-1, weights.shape[1]) @ weights.T + sum(bias)).ravel().view(np.uint8)
            graph.tensors[op.outputs[0]].buffer = len(model.buffers)
            model.buffers.append(folded)
            graph.operators.remove(op)
            _drop_unused(graph, op.inputs)


def _drop_unused(graph: schema.SubGraphT, indices: list[int]) -> None:
    """A float twin of a weight would keep the quantiser from replacing that weight's buffer."""
    used = {index for op in graph.operators for index in op.inputs}
    for index in set(indices) - used - {-1}:
        graph.tensors[index].buffer = 0
