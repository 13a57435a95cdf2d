"""What can change a cell's result besides its plan, files and pins: our own code, and the machine as it is set up."""

import os
import platform
from functools import cache as once
from importlib import metadata
from pathlib import Path

from ..measure.provenance import this_machine
from ..support import cache
from ..support.bundled import PACKAGE, WORKER_CODE
from ..support.folders import digest_of
from ..targets.base import BACKENDS

# The packages that prepare every target's inputs.
HOST_PACKAGES = ("av", "numpy", "soxr", "tokenizers", "transformers")
# Prefixes of the environment variables read by libraries that all runtimes use. A backend declares its own.
VARIABLES = (
    *("CUBLAS_", "CUDA_", "CUDNN_", "DNNL_", "GLIBC_", "GOMP_", "KMP_", "LD_", "MALLOC_", "MKL_", "NPY_", "NVIDIA_"),
    *("OMP_", "ONEDNN_", "OPENBLAS_", "PYTHONHOME", "PYTHONOPTIMIZE", "PYTHONPATH", "PYTHONWARNINGS"),
)
# Variables that differ from one shell or terminal to the next.
VOLATILE = (
    *("_", "COLUMNS", "DISPLAY", "GPG_TTY", "LINES", "OLDPWD", "PWD", "SHLVL", "STY", "TERM_SESSION_ID", "TMUX"),
    *("TMUX_PANE", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "WINDOWID", "XDG_SESSION_ID"),
)
MEASURING_CODE = (
    *("cases", "environments", "families", "judge", "measure", "rivals", "runner", "schema", "suite", "support"),
    *("targets", "weights"),
)
NO_CODE = (".pyc", ".flac", ".gz", ".json")


@once
def own_code_digest() -> str:
    """A digest of decodebench's measuring code, the same for a checkout and for its wheel."""
    folders = [WORKER_CODE, *(PACKAGE / part for part in MEASURING_CODE)]
    files = [path for folder in folders for path in folder.rglob("[!.]*.*") if path.suffix not in NO_CODE]
    return cache.files_digest([PACKAGE / "plan.py", PACKAGE / "precisions.py", *filter(Path.is_file, files)])


def surroundings() -> str:
    read = (*VARIABLES, *(each for backend in BACKENDS.values() for each in backend.variables))
    variables = sorted((name, value) for name, value in os.environ.items() if name.startswith(read))
    return cache.digest(_installed(), variables, len(os.sched_getaffinity(0)))


def shell_digest() -> str:
    """A digest of the current folder's path and the environment, any of which the team's own code may read."""
    return cache.digest(str(Path.cwd()), sorted(each for each in os.environ.items() if each[0] not in VOLATILE))


@once
def _installed() -> str:
    driver = digest_of(Path("/proc/driver/nvidia/version"))
    versions = [platform.python_version(), platform.libc_ver(), *map(metadata.version, HOST_PACKAGES)]
    return cache.digest(this_machine().id, driver, versions)
