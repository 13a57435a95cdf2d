"""Classes that are found by name. Each module of their package is imported on first use, so a new one needs no list."""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from typing import ClassVar, TypeVar


class Registered:
    name: ClassVar[str]
    rank: ClassVar[int] = 1000  # its place among the others, lowest first


T = TypeVar("T", bound=Registered)


class Registry(Mapping[str, type[T]]):
    def __init__(self, package: str) -> None:
        self._package = package
        self._imported = False
        self._entries: dict[str, type[T]] = {}

    def register(self, entry: type[T]) -> type[T]:
        if entry.name in self._entries:
            raise ValueError(f"{self._package} already has a {entry.name!r}")
        entries = sorted([*self._entries.values(), entry], key=lambda each: (each.rank, each.name))
        self._entries = {each.name: each for each in entries}
        return entry

    def _all(self) -> dict[str, type[T]]:
        if not self._imported:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
            self._imported = True
        return self._entries

    def __getitem__(self, name: str) -> type[T]:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())
