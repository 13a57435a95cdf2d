"""The host's end of a worker process."""

import io
import os
import re
import signal
import subprocess
import tempfile
import threading
import zipfile
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache as once
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from ..errors import CannotMeasure, CannotWatch, Fault, Refused, Unavailable, Unsupported
from ..support import cache, processes
from ..support.bundled import WORKER_CODE, frames
from . import nvidia
from .installs import Environment

START_TIMEOUT_S = 600
EMULATION_FACTOR = 20
PIECE_BYTES = 2**23
_FAILURES = {
    "unsupported": Unsupported,
    "refused": Refused,
    "unavailable": Unavailable,
    "fault": Fault,
    "error": CannotMeasure,
    "hook": CannotWatch,
}
_GPU_LIMIT = re.compile(r"CUDA.*(out of memory|no kernel image is available)")  # native code may abort with these

# For a Python that shares no files with the host. It is typed at the interactive prompt, which spares
# any quoting for the launch command's shell, and the worker's code follows it as a zip file.
_BOOTSTRAP = """
import os, sys, tempfile, traceback
try:
    sys.stdout.buffer.write({ready!r}); sys.stdout.flush()
    with tempfile.NamedTemporaryFile(suffix=".zip") as code:
        code.write(sys.stdin.buffer.read({size})); code.flush()
        sys.path.insert(0, code.name)
        from backends.worker import main
        main()
except BaseException:
    traceback.print_exc()
finally:
    os._exit(0)
"""


@once
def code_digest(*patterns: str) -> str:
    """A digest of the worker's source files that match the patterns, for cache keys."""
    return cache.files_digest({path for pattern in patterns for path in WORKER_CODE.glob(pattern)})


class Worker:
    def __init__(
        self, environment: Environment, threads: int | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        self.environment = environment
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        arguments = ["-i", "-q"] if environment.remote else [str(WORKER_CODE / "launch.py")]
        try:
            self._process = processes.start(
                [*environment.command, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={**variables_for(environment, threads), **(variables or {})},
            )
        except OSError as error:
            self._log.close()
            raise CannotMeasure(f"cannot start {environment.command[0]}: {error.strerror}") from error
        try:
            self.hello = self._exchange(self._greet, START_TIMEOUT_S)
        except BaseException as error:
            self.close()
            if isinstance(error, Fault):
                raise CannotMeasure(f"the worker did not start: {error}") from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        processes.kill(self._process)
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                stream.close()  # type: ignore[union-attr]

    def call(self, op: str, timeout: float | None = None, **arguments: Any) -> Any:
        """Raises Fault if the code under test raises, dies or hangs."""

        def ask(send: Any, receive: Any) -> Any:
            frames.write(send, {"op": op, **arguments})
            return frames.read(receive)

        return self._exchange(ask, timeout)

    def task(self, name: str, /, **arguments: Any) -> Any:
        """Call `module:function` of the backends package, or `file.py:function`. Its death is not a finding."""
        try:
            return self.call("task", name=name, arguments=arguments)
        except Fault as fault:
            raise CannotMeasure(str(fault)) from fault

    def share(self, path: Path) -> str:
        """Where the worker finds this file or folder, after sending it across if need be."""
        if not self.environment.remote:
            return str(path)
        files = sorted(each for each in path.iterdir() if each.is_file()) if path.is_dir() else [path]
        key = cache.files_digest(files)
        for file in files:
            place = {"key": key, "name": file.name}
            if not self.task("transfer:has", **place):
                with file.open("rb") as source:
                    for offset in range(0, file.stat().st_size, PIECE_BYTES):
                        piece = np.frombuffer(source.read(PIECE_BYTES), np.uint8)
                        self.task("transfer:write", **place, offset=offset, data=piece)
                self.task("transfer:finish", **place, sha256=cache.file_digest(file))
        folder = self.task("transfer:folder", key=key)
        return str(folder if path.is_dir() else f"{folder}/{path.name}")

    def _greet(self, send: Any, receive: Any) -> Any:
        if self.environment.remote:
            code = _zipped_backends()
            source = _BOOTSTRAP.format(ready=b"".join(frames.encode("ready")), size=len(code))
            send.write(f"exec({source!r})\n".encode())
            send.flush()
            frames.read(receive)
            send.write(code)
            send.flush()
        return frames.read(receive)

    def _exchange(self, conversation: Any, timeout: float | None) -> Any:
        """Runs a conversation with the worker, on a thread, because a hung worker blocks writes as well as reads."""
        future: Future[Any] = Future()

        def talk() -> None:
            try:
                future.set_result(conversation(self._process.stdin, self._process.stdout))
            except BaseException as error:
                future.set_exception(error)

        if timeout and self.environment.emulated:
            timeout *= EMULATION_FACTOR
        logged = os.fstat(self._log.fileno()).st_size
        threading.Thread(target=talk, daemon=True).start()
        try:
            reply = future.result(timeout)
        except TimeoutError:
            processes.kill(self._process)
            raise Fault(f"no answer within {timeout:g} s", timed_out=True) from None
        except (EOFError, BrokenPipeError):
            raise self._death(logged) from None
        if "failure" in reply:
            raise _FAILURES[reply["failure"]](reply["message"])
        return reply["result"]

    def _death(self, logged: int) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        processes.kill(self._process)
        code = self._process.returncode
        start = max(logged, os.fstat(self._log.fileno()).st_size - 2**16)
        said = os.pread(self._log.fileno(), 2**16, start).decode(errors="replace").split("Extension modules:")[0]
        if code == -signal.SIGKILL or "std::bad_alloc" in said:
            return CannotMeasure(
                "the worker was killed, most likely for lack of memory; free some, or use --jobs 1 or a smaller model"
            )
        if limit := _GPU_LIMIT.search(said[-2000:]):
            return CannotMeasure(f"the worker stopped at a limit of this machine's GPU: {limit[0]}")
        # An emulated core or a board is itself under test, so there it is a finding.
        if code == -signal.SIGILL and not (self.environment.emulated or self.environment.remote):
            return CannotMeasure(
                "the worker died of SIGILL, most likely of an instruction that this processor lacks; "
                "use a build of the runtime for this processor"
            )
        # Python lists the innermost call of a fatal error first.
        if "Fatal Python error" in said:
            said = " ".join([*re.findall(r"GGML_ASSERT.*", said)[-1:], said[said.index("Fatal Python error") :][:400]])
        how = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        if self.environment.remote and code == 255 and "Fatal Python error" not in said:
            return CannotMeasure(f"the connection to the worker was lost: {processes.last_words(said)}")
        return Fault(f"the worker {how}: {processes.last_words(said)}".removesuffix(": "))


def _zipped_backends() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in WORKER_CODE.rglob("*.py"):
            archive.write(path, path.relative_to(WORKER_CODE.parent))
    return buffer.getvalue()


def variables_for(environment: Environment, threads: int | None) -> dict[str, str]:
    # Without bytecode files, every import of torch takes twice as long.
    dropped: tuple[str, ...] = ("PYTHONDONTWRITEBYTECODE", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    dropped += ("PYTHONPATH", "PYTHONHOME") if environment.isolated else ()
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1"}
    variables |= {"TF_CPP_MIN_LOG_LEVEL": "2", "TOKENIZERS_PARALLELISM": "false", **nvidia.SAME_NUMBERS}
    if threads:
        variables |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return variables
