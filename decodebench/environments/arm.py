"""An aarch64 Python: native, or under qemu-user with a sysroot unpacked from Debian's packages, without root."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from ..errors import CannotMeasure, Unsupported
from ..plan import Pins
from ..support import cache, processes, progress
from . import installs
from .installs import PYTHON, Environment

DEFAULT_CORE = "cortex-a72"
# The MIDR part number of each core: LiteRT picks its kernels by it.
CORES = {
    "cortex-a35": 0xD04,
    "cortex-a53": 0xD03,
    "cortex-a57": 0xD07,
    "cortex-a72": 0xD08,
    "cortex-a76": 0xD0B,
    "neoverse-n1": 0xD0C,
}
PACKAGES = (
    *(f"python{PYTHON}-minimal", f"libpython{PYTHON}-minimal", f"libpython{PYTHON}-stdlib", "libc6", "libgcc-s1"),
    *("libstdc++6", "zlib1g", "libexpat1", "libssl3", "libffi8", "libbz2-1.0", "liblzma5", "libuuid1"),
)
HOW_TO_INSTALL = (
    f"install qemu-user-static and set the target's `sysroot` to an aarch64 root with Python {PYTHON} "
    "(such as an unpacked Debian 12 arm64 image), or set its `launch` to reach a board"
)


def is_native() -> bool:
    return platform.machine() in ("aarch64", "arm64")


def obstacle() -> str | None:
    """Why the sysroot cannot be built on this machine."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return f"the ARM sysroot is built with Debian 12's apt-get and dpkg-deb, which are not here; {HOW_TO_INSTALL}"
    return None


def ensure(
    runtime: str, pins: Pins | None = None, core: str = DEFAULT_CORE, sysroot: Path | None = None
) -> Environment:
    """`runtime` is "litert" or "tflite-runtime"."""
    if is_native():
        return installs.ensure(runtime, pins)
    if sysroot is None:
        built = _debian_sysroot()
        sysroot, qemu = built / "root", str(built / "qemu-aarch64-static")
    elif not (sysroot / f"usr/bin/python{PYTHON}").exists():
        raise CannotMeasure(f"the sysroot has no usr/bin/python{PYTHON}")
    else:
        qemu = (
            shutil.which("qemu-aarch64-static")
            or shutil.which("qemu-aarch64")
            or str(_debian_sysroot() / "qemu-aarch64-static")
        )
    lock = installs.resolve(runtime, pins or {}, {})
    view = _view(sysroot, core)
    python = sysroot / f"usr/bin/python{PYTHON}"
    guest = (
        "-E",
        f"PYTHONHOME={sysroot / 'usr'}",
        "-E",
        f"PYTHONPATH={_wheels(runtime, lock)}",
        "-U",
        "LD_LIBRARY_PATH",
    )
    key = cache.digest(lock.key, core, cache.file_digest(python), cache.file_digest(Path(qemu)))
    return Environment((qemu, "-cpu", core, "-L", str(view), *guest, str(python), "-S"), key, emulated=True)


def _debian_sysroot() -> Path:
    def build(folder: Path) -> None:
        if reason := obstacle():
            raise Unsupported(reason)
        with progress.bar("Building the ARM sysroot"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            work = Path(scratch)
            _download(work, [f"{package}:arm64" for package in PACKAGES] + ["qemu-user-static"])
            for package in work.glob("*.deb"):
                _run(
                    ["dpkg-deb", "--extract", str(package), "qemu" if "qemu" in package.name else str(folder / "root")],
                    work,
                )
            (work / "qemu/usr/bin/qemu-aarch64-static").resolve().rename(folder / "qemu-aarch64-static")

    return cache.folder("sysroots", cache.digest(PACKAGES), build)[0]


def _download(work: Path, packages: list[str]) -> None:
    """With apt's state in `work`, so that the host's architectures and package lists stay as they are."""
    (work / "lists/partial").mkdir(parents=True)
    (work / "status").touch()
    settings = {
        "Dir::State::Lists": work / "lists",
        "Dir::State::status": work / "status",
        "Dir::Cache": work,
    }
    host = _run(["dpkg", "--print-architecture"], work).strip()
    options = [f"{name}={value}" for name, value in settings.items()] + [
        f"APT::Architectures::={each}" for each in ("arm64", host)
    ]
    apt = ["apt-get", "-qq", *(part for option in options for part in ("-o", option))]
    _run([*apt, "update"], work)
    _run([*apt, "download", *packages], work)


def _run(command: list[str], folder: Path) -> str:
    done = processes.run(command, cwd=folder)
    if done.returncode:
        raise CannotMeasure(
            f"the ARM sysroot could not be built ({processes.last_words(done.stderr, 300)}); {HOW_TO_INSTALL}"
        )
    return done.stdout


def _view(sysroot: Path, core: str) -> Path:
    """The sysroot with a /proc/cpuinfo for this core. QEMU 7.2 shows the host's, which crashes LiteRT."""
    count = os.cpu_count() or 1

    def build(folder: Path) -> None:
        for name in ("lib", "lib64", "usr"):
            if (sysroot / name).exists():
                (folder / name).symlink_to(sysroot / name)
        (folder / "proc").mkdir()
        fields = "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n"
        fields += f"CPU part\t: {CORES[core]:#x}\nCPU revision\t: 0\n"
        (folder / "proc/cpuinfo").write_text("".join(f"processor\t: {number}\n{fields}\n" for number in range(count)))

    return cache.folder("sysroots", cache.digest(str(sysroot), core, count), build)[0]


def _wheels(runtime: str, lock: installs.Lock) -> Path:
    def build(folder: Path) -> None:
        with progress.bar(f"Installing {runtime} for ARM"):
            installs.uv(
                *("pip", "install", "--python-version", PYTHON, "--python-platform", "aarch64-manylinux_2_36"),
                *("--only-binary", ":all:", "--no-deps", "--target", str(folder / "site"), *lock.pins.values()),
            )

    return cache.folder("environments", f"aarch64-{lock.key}", build)[0] / "site"
