"""Builds the QEMU plugin that counts instructions."""

import shutil
import tempfile
from pathlib import Path

from ...errors import CannotMeasure
from ...support import cache, processes
from .. import conda_forge
from ..conda_forge import Packages

SOURCE = Path(__file__).with_name("counter.c")
COMPILER = Packages("a C compiler", "linux-64", "2.28", ("gcc_impl_linux-64==16.2.0",))


def ensure() -> Path:
    def build(folder: Path) -> None:
        if compiler := shutil.which("cc"):
            _compile(Path(compiler), folder)
            return
        with tempfile.TemporaryDirectory(dir=folder) as scratch:  # it is large, and needed once
            prefix = Path(scratch, "prefix")
            conda_forge.install(COMPILER, prefix)
            _compile(prefix / "bin/x86_64-conda-linux-gnu-gcc", folder)

    return cache.folder("sysroots", cache.files_digest([SOURCE]), build)[0] / "counter.so"


def _compile(compiler: Path, folder: Path) -> None:
    done = processes.run([compiler, "-O2", "-shared", "-fPIC", "-nostdlib", SOURCE, "-o", folder / "counter.so"])
    if done.returncode:
        raise CannotMeasure(f"the QEMU plugin did not compile: {processes.last_words(done.stderr, 300)}")
