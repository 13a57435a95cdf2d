"""The inputs and outputs of a model file, read without a runtime."""

import mmap
from pathlib import Path
from typing import Any

from ..schema import Record


class Tensor(Record):
    type: str
    shape: list[int | str]  # a name stands for a size that may vary


class Signature(Record):
    name: str | None
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


def signatures_of(path: Path) -> list[Signature]:
    """A file of weights has none."""
    if path.suffix == ".onnx":
        return [_of_onnx(path)]
    return _of_tflite(path) if path.suffix == ".tflite" else []


def _of_onnx(path: Path) -> Signature:
    import onnx

    def tensors(values: Any) -> dict[str, Tensor]:
        return {
            value.name: Tensor(
                type=onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
                shape=[each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim],
            )
            for value in values
        }

    graph = onnx.load(path, load_external_data=False).graph
    return Signature(name=None, inputs=tensors(graph.input), outputs=tensors(graph.output))


def _of_tflite(path: Path) -> list[Signature]:
    import tflite

    types = {number: name.lower() for name, number in vars(tflite.TensorType).items() if isinstance(number, int)}

    def tensor(graph: Any, index: int) -> Tensor:
        own = graph.Tensors(index)
        sizes = _listed(own.ShapeSignature, own.ShapeSignatureLength()) or _listed(own.Shape, own.ShapeLength())
        return Tensor(type=types[own.Type()], shape=["any" if size < 0 else size for size in sizes])

    def of_definition(model: Any, own: Any) -> Signature:
        graph = model.Subgraphs(own.SubgraphIndex())
        inputs, outputs = (
            {each.Name().decode(): tensor(graph, each.TensorIndex()) for each in side}
            for side in (_listed(own.Inputs, own.InputsLength()), _listed(own.Outputs, own.OutputsLength()))
        )
        return Signature(name=own.SignatureKey().decode(), inputs=inputs, outputs=outputs)

    def of_graph(graph: Any) -> Signature:
        inputs, outputs = (
            {graph.Tensors(index).Name().decode(): tensor(graph, index) for index in side}
            for side in (_listed(graph.Inputs, graph.InputsLength()), _listed(graph.Outputs, graph.OutputsLength()))
        )
        return Signature(name=None, inputs=inputs, outputs=outputs)

    with path.open("rb") as file:
        model = tflite.Model.GetRootAs(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    definitions = _listed(model.SignatureDefs, model.SignatureDefsLength())
    return [of_definition(model, each) for each in definitions] or [of_graph(model.Subgraphs(0))]


def _listed(element: Any, count: int) -> list[Any]:
    return [element(at) for at in range(count)]
