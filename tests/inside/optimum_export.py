from optimum.exporters.onnx import main_export


def export(folder, out, task, frames=100):
    main_export(folder, out, task=task, do_validation=False, nb_max_frames=frames)
