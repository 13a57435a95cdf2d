"""The command that starts an aarch64 Python with a TFLite runtime."""

import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ...errors import CannotMeasure, Unavailable
from ...plan import Pins
from ...support import cache, progress
from .. import conda_forge, installs
from ..conda_forge import Packages
from ..installs import PYTHON, Environment
from . import counter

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
# counter.c declares this release's plugin interface by hand.
QEMU = Packages(
    "QEMU",
    "linux-64",
    "2.28",
    ("qemu-execve-aarch64==10.2.2",),
    unwanted=("sysroot_linux-aarch64", "kernel-headers_linux-aarch64"),
)
SYSROOT = "aarch64-conda-linux-gnu/sysroot"
GUEST = Packages(
    "Python for ARM",
    "linux-aarch64",
    "2.39",
    ("python==3.11.15", "sysroot_linux-aarch64==2.39", "libstdcxx==16.2.0", "libgcc==16.2.0"),
    unwanted=("kernel-headers_linux-aarch64", "ld_impl_linux-aarch64", "tk", "icu", "libsqlite", "ncurses", "readline"),
    trimmed=(f"{SYSROOT}/lib64/locale",),  # two thirds of its size
)


@dataclass(frozen=True)
class Emulator(Environment):
    system: str = ""  # a digest of all that moves a count, other than the core, the runtime and the model
    why_uncounted: str | None = None


@dataclass(frozen=True)
class _Guest:
    sysroot: Path
    prefix: Path  # Python's
    key: str
    libraries: tuple[str, str] = ("-U", "LD_LIBRARY_PATH")  # QEMU's option for where they are found


def is_native() -> bool:
    return platform.machine() in ("aarch64", "arm64")


def obstacle(sysroot: Path | None = None) -> str | None:
    """Why nothing can be emulated on this machine."""
    return None if sysroot and _installed_qemu() else _why_not_conda_forge()


def core_for(force_fp16: bool) -> str:
    """The default one has no fp16 arithmetic."""
    return "cortex-a76" if force_fp16 else DEFAULT_CORE


def ensure(
    runtime: str,
    pins: Pins | None = None,
    core: str = DEFAULT_CORE,
    sysroot: Path | None = None,
    count: bool = False,
    extra: Pins | None = None,
) -> Environment:
    """`runtime` is "litert" or "tflite-runtime". With `count`, an emulated worker counts instructions if it can."""
    if is_native():
        return installs.ensure(runtime, pins, extra)
    if reason := obstacle(sysroot):
        raise Unavailable(reason)
    guest = _own_guest(sysroot) if sysroot else _usual_guest()
    qemu, qemu_key, why_uncounted = _qemu(may_be_installed=sysroot is not None)
    lock = installs.resolve(runtime, pins or {}, extra or {})
    options = ["-cpu", core, "-L", str(_view(guest.sysroot, core)), *guest.libraries]
    options += ["-E", f"PYTHONHOME={guest.prefix}", "-E", f"PYTHONPATH={_wheels(runtime, lock)}"]
    options += ["-E", "PYTHONHASHSEED=0"]
    if count and not why_uncounted:
        try:
            options += ["-plugin", f"file={counter.ensure()}", "-E", "DECODEBENCH_COUNTING=1"]
        except CannotMeasure as error:
            why_uncounted = str(error)
    system = cache.digest(qemu_key, guest.key, cache.file_digest(counter.SOURCE), _description(DEFAULT_CORE))
    return Emulator(
        (qemu, *options, str(guest.prefix / f"bin/python{PYTHON}"), "-S"),
        cache.digest(lock.key, core, system, count and not why_uncounted),
        emulated=True,
        system=system,
        why_uncounted=why_uncounted,
    )


def _why_not_conda_forge() -> str | None:
    library, version = platform.libc_ver()
    is_x86_linux = (sys.platform, platform.machine()) == ("linux", "x86_64")
    if is_x86_linux and library == "glibc" and Version(version) >= Version(QEMU.glibc):
        return None
    return f"conda-forge's QEMU needs x86-64 Linux with glibc {QEMU.glibc} or later"


def _installed_qemu() -> str | None:
    return shutil.which("qemu-aarch64-static") or shutil.which("qemu-aarch64")


def _qemu(may_be_installed: bool) -> tuple[str, str, str | None]:
    """Its path, its key, and why it cannot count. A team that brings a sysroot and a QEMU needs no conda-forge."""
    if not (reason := _why_not_conda_forge()):
        try:
            prefix, builds = conda_forge.ensure(QEMU)
            return str(prefix / "bin/qemu-execve-aarch64"), cache.digest(builds), None
        except CannotMeasure as error:
            reason = str(error)
    if not (may_be_installed and (qemu := _installed_qemu())):
        raise CannotMeasure(reason)
    return qemu, cache.file_digest(Path(qemu)), f"the machine's own QEMU ran, since {reason}"


def _usual_guest() -> _Guest:
    prefix, builds = conda_forge.ensure(GUEST)
    libraries = ("-E", f"LD_LIBRARY_PATH={prefix / 'lib'}")
    return _Guest(prefix / SYSROOT, prefix, cache.digest(builds), libraries)


def _own_guest(sysroot: Path) -> _Guest:
    python = sysroot / f"usr/bin/python{PYTHON}"
    if not python.exists():
        raise CannotMeasure(f"the sysroot has no usr/bin/python{PYTHON}")
    folders = ("lib", "lib64", "lib/aarch64-linux-gnu", "usr/lib", "usr/lib64", "usr/lib/aarch64-linux-gnu")
    names = ("libc.so.6", "libm.so.6", "libstdc++.so.6")
    libraries = {sysroot / folder / name for folder in folders for name in names}
    return _Guest(sysroot, sysroot / "usr", cache.files_digest([python, *filter(Path.is_file, libraries)]))


def _view(sysroot: Path, core: str) -> Path:
    """The sysroot, with files that describe one such core. Whatever it lacks, the guest reads from the host."""
    files = _description(core)

    def build(folder: Path) -> None:
        for name in ("lib", "lib64", "usr"):
            if (sysroot / name).exists():
                (folder / name).symlink_to(sysroot / name)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return cache.folder("sysroots", cache.digest(str(sysroot), files), build)[0]


def _description(core: str) -> dict[str, str]:
    """Runtimes tile their work by the cores and caches that they find, so the host's would move a count."""
    cpuinfo = "processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n"
    cpuinfo += f"CPU part\t: {CORES[core]:#x}\nCPU revision\t: 0\n\n"
    zeros = ["possible", "present", "online", "cpu0/topology/physical_package_id", "cpu0/topology/cluster_cpus_list"]
    zeros += ["cpu0/cpufreq/cpuinfo_min_freq", "cpu0/cpufreq/cpuinfo_max_freq"]
    # Told of no cache, a runtime takes what is usual for the core.
    zeros += [f"cpu0/cache/index{at}/{name}" for at in range(4) for name in ("level", "size", "shared_cpu_list")]
    return {"proc/cpuinfo": cpuinfo} | {f"sys/devices/system/cpu/{name}": "0\n" for name in zeros}


def _wheels(runtime: str, lock: installs.Lock) -> Path:
    def build(folder: Path) -> None:
        with progress.bar(f"Installing {runtime} for ARM"):
            installs.uv(
                *("pip", "install", "--python-version", PYTHON, "--python-platform", "aarch64-manylinux_2_36"),
                *("--only-binary", ":all:", "--no-deps", "--target", str(folder / "site"), *lock.pins.values()),
            )

    return cache.folder("environments", f"aarch64-{lock.key}", build)[0] / "site"
