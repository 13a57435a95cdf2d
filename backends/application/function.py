"""An application that is a Python function."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import sys
import traceback
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import CannotMeasure, Fault, Refused, under_test
from ..own_file import import_file
from ..request import Output
from .results import from_value


class Function:
    """`settings` are its keyword arguments. It gets `language` and `artifact` only if it has such parameters."""

    def __init__(self, file: str, name: str, settings: dict[str, Any], artifact: str | None) -> None:
        sys.argv = [file]
        self._loop = asyncio.new_event_loop()  # one for all calls, since a client may be bound to it
        asyncio.set_event_loop(self._loop)
        with _running():
            module = _imported(Path(file))
        try:
            self._function = attrgetter(name)(module)
            signature = inspect.signature(self._function)
        except (AttributeError, TypeError, ValueError):
            raise CannotMeasure(f"{Path(file).name} has no function {name}") from None
        self._wanted = set(list(signature.parameters)[1:]) - set(settings)
        self._settings = {**settings, **self._offered(artifact=artifact)}
        try:
            signature.bind(None, **self._settings, **self._offered(language=""))
        except TypeError as error:
            raise Refused(f"{name}{signature} cannot be called with one input and the `settings`: {error}") from None
        language = signature.parameters.get("language")
        self._needs_language = language and "language" in self._wanted and language.default is language.empty

    def transcribe(self, path: str, language: str | None) -> Output:
        return self._call(path, language, of_speech=True)

    def reply(self, prompt: Any) -> Output:
        return self._call(prompt, None, of_speech=False)

    def _call(self, given: Any, language: str | None, of_speech: bool) -> Output:
        named = {"language": language} if self._needs_language else self._offered(language=language)
        with _running():
            result = self._function(given, **self._settings, **named)
            if inspect.isawaitable(result):
                result = self._loop.run_until_complete(result)
            if isinstance(result, AsyncIterable):
                result = self._loop.run_until_complete(_gathered(result))
            return from_value(result, of_speech)

    def _offered(self, **values: Any) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in self._wanted and value is not None}


@contextmanager
def _running() -> Iterator[None]:
    try:
        with under_test():
            yield
    except SystemExit as error:
        raise Fault(f"it called exit({error.code!r})") from None
    except Fault as fault:
        frames = traceback.extract_tb((fault.__cause__ or fault).__traceback__)
        theirs = [each for each in frames if Path(each.filename).is_relative_to(Path.cwd())]
        for frame in [each for each in theirs if "-packages" not in each.filename][-1:]:
            raise Fault(f"{fault} ({Path(frame.filename).name}, line {frame.lineno})") from fault
        raise


def _imported(file: Path) -> ModuleType:
    """Imports the file as its own program would: within its package if it has one, with the cwd on sys.path."""
    top, names = file.resolve().parent, [file.stem]
    while (top / "__init__.py").exists():
        top, names = top.parent, [top.name, *names]
    sys.path[:0] = [str(top), str(Path.cwd())]
    if len(names) > 1:
        return importlib.import_module(".".join(names))
    return import_file("decodebench_application" if file.stem in sys.modules else file.stem, str(file))


async def _gathered(parts: AsyncIterable[Any]) -> list[Any]:
    return [each async for each in parts]
