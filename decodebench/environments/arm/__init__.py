"""An aarch64 Python: native, or under qemu-user, set up from conda-forge without root."""

from .emulator import CORES, DEFAULT_CORE, Emulator, core_for, ensure, is_native, obstacle

__all__ = ["CORES", "DEFAULT_CORE", "Emulator", "core_for", "ensure", "is_native", "obstacle"]
