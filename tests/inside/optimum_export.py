from optimum.exporters.onnx import main_export


def export(folder, out, task):
    main_export(folder, out, task=task, do_validation=False)
