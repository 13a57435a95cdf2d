"""A .tflite file's constants."""

import math
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from ..scan.tflite_reader import buffer_bytes
from .tensors import Weight, from_codes, unpacked

KINDS = tflite.TensorType
TYPES = {KINDS.FLOAT32: "<f4", KINDS.FLOAT16: "<f2", KINDS.INT8: "i1", KINDS.UINT8: "u1", KINDS.INT4: "u1"}


def read_tflite(path: Path) -> Iterator[Weight]:
    with path.open("rb") as file:
        contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    model, seen = tflite.Model.GetRootAs(contents), set[int]()
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for tensor in map(graph.Tensors, _used(graph)):
            if tensor.Buffer() not in seen and tensor.Type() in TYPES and not tensor.Sparsity():
                seen.add(tensor.Buffer())
                data = buffer_bytes(model.Buffers(tensor.Buffer()), contents)
                if data is not None and (weight := _widened(tensor, data)):
                    yield weight


def _used(graph: Any) -> list[int]:
    operators = map(graph.Operators, range(graph.OperatorsLength()))
    return sorted({each.Inputs(at) for each in operators for at in range(each.InputsLength())} - {-1})


def _widened(tensor: Any, data: np.ndarray) -> Weight | None:
    """The tensor in fp32. None for integers that are not weights, or whose scales are in another tensor."""
    name, shape = tensor.Name().decode().partition(";")[0], [tensor.Shape(at) for at in range(tensor.ShapeLength())]
    values = unpacked(data, signed=True) if tensor.Type() == KINDS.INT4 else data.view(TYPES[tensor.Type()])
    values, codes = values[: math.prod(shape)].reshape(shape), tensor.Quantization()
    if values.dtype.kind == "f":
        return Weight(name, values.astype(np.float32))
    if codes is None or not codes.ScaleLength():
        return None
    zero = codes.ZeroPointAsNumpy() if codes.ZeroPointLength() else np.zeros(1)
    return from_codes(name, values, codes.ScaleAsNumpy(), zero, codes.QuantizedDimension(), "row")
