"""Small ONNX graphs, written in ONNX's text format."""

import onnx
import onnx.parser

FILLS = """
    float ninf = {-inf}, float lowest = {-3.4028235e38}, float billion = {-1e9}, float zero = {0}, float one = {1}
"""


def write_onnx(folder, nodes, constants="", output="float[2,4] y", external=False):
    """The inputs are scores `x` [2, 4], masks `a` and `b` of that shape, and a count `n`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "vendor" : 1]>
        test (float[2,4] x, bool[2,4] a, bool[2,4] b, int64 n) => ({output})
        <{FILLS}{"," if constants else ""} {constants}>
        {{ {nodes} }}
    """)
    for tensor in model.graph.initializer:  # only raw data is ever moved out of the file
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="model.data", size_threshold=0)
    return path


def loop_with_branch(fill):
    """Five iterations that return only a token; in iteration `n`, a branch multiplies `a` by the fill."""
    return f"""
        five = Constant<value = int64 {{5}}>()
        start = Constant<value = int64[2] {{0, 0}}>()
        y = Loop<body = step (int64 i, bool going, int64[2] before) => (bool still, int64[2] token) {{
            still = Identity(going)
            now = Equal(i, n)
            scores = If(now)<
                then_branch = masking () => (float[2,4] masked) {{
                    weights = Cast<to = 1>(a)
                    mask = Mul(weights, {fill})
                    masked = Add(x, mask)
                }},
                else_branch = plain () => (float[2,4] same) {{ same = Identity(x) }}>
            token = ArgMax<axis = 1, keepdims = 0>(scores)
        }}>(five, , start)
    """
