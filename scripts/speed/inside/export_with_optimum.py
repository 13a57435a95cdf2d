"""A checkpoint as optimum exports it, with a KV cache."""

from optimum.exporters.onnx import main_export


def export(folder: str, out: str, task: str) -> None:
    main_export(folder, out, task=f"{task}-with-past", do_validation=False)
