"""What a caller states about some records: the model, precision and options that made them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cases.options import check_generate
from ..errors import UsageError
from ..families.base import Family
from ..measure.recorded.record import Record
from ..plan import Case, ReferencePlan
from ..suite.cases import plan_case
from ..suite.file import Model, Suite, Workload
from ..suite.models import find_model
from ..suite.planning import plan_reference
from ..support import cache
from ..targets.base import known_precision

NAME = "records"  # of the workload and its model, in the suite that stands for the claim


@dataclass(frozen=True)
class Claim:
    model: str  # a folder or a hub name
    precision: str
    options: dict[str, Any]  # generate()'s
    seed: int | None = None  # that every record was sampled with
    weights: Path | None = None
    python: str | Path | None = None  # for the reference, as `run` takes it

    @classmethod
    def checked(
        cls, model: str | Path, precision: str, options: Mapping[str, Any], weights: Any = None, python: Any = None
    ) -> "Claim":
        """Builds a claim from a caller's arguments. Raises UsageError if any is invalid."""
        if not isinstance(model, str | Path):
            raise UsageError(f"model: give a checkpoint's folder or its name on the hub, not a {type(model).__name__}")
        try:
            known_precision(str(precision))
        except ValueError as error:
            raise UsageError(f"precision: {error}") from None
        if weights and not Path(weights).exists():
            raise UsageError(f"weights: {weights} does not exist")
        generate = {key: _plain(value) for key, value in options.items() if value is not None}
        seed = generate.pop("seed", None)
        if generate.get("temperature") == 0:  # as servers and Whisper mean it, whatever the checkpoint's default
            generate.setdefault("do_sample", False)
        if problems := check_generate(generate, "options"):
            raise UsageError("\n".join(problems))
        if generate.get("num_return_sequences", 1) > 1:
            raise UsageError("options.num_return_sequences: a record holds one output; leave it out")
        return cls(str(model), precision, generate, seed, weights and Path(weights).absolute(), python)

    @property
    def reference(self) -> ReferencePlan:
        return plan_reference(self._suite, None)

    @property
    def artifacts(self) -> dict[str, str]:
        """The digest of each file of `weights`."""
        if self.weights is None:
            return {}
        files = sorted(self.weights.rglob("*")) if self.weights.is_dir() else [self.weights]
        return {str(each.relative_to(self.weights.parent)): cache.file_digest(each) for each in files if each.is_file()}

    def find_model(self) -> Family:
        with _in_the_callers_words():
            return find_model(self._suite, NAME)

    def case(self, family: Family, records: list[Record]) -> Case:
        needed = "`audio`" if family.has_encoder else "`prompt` or `messages`"
        for record in records:
            if bool(record.item.audio) != family.has_encoder:
                raise UsageError(f"{record.item.where}: {self.model} takes {needed}")
            if record.tokens is None and not family.has_tokenizer:
                raise UsageError(f"{record.item.where}: {self.model} has no tokenizer; give `tokens`")
        workload = Workload.model_validate({"model": NAME, family.items_key: NAME, "generate": self.options})
        with _in_the_callers_words():
            return plan_case(NAME, workload, family, [record.item for record in records])

    @property
    def _suite(self) -> Suite:
        return Suite(
            models={NAME: Model(source=self.model)},
            workloads={NAME: Workload(model=NAME, prompts=NAME)},
            file=Path.cwd() / NAME,
            built_in=False,
        ).run_in(self.python)


def _plain(value: Any) -> Any:
    """The value as a suite file would have it, with arrays and tuples as lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


@contextmanager
def _in_the_callers_words() -> Iterator[None]:
    """Rewrites planning errors to name the caller's arguments instead of a suite file's keys."""
    try:
        yield
    except UsageError as error:
        text = re.sub(rf"workloads\.{NAME}(\.generate)?", "options", str(error))
        raise UsageError(text.replace(f"models.{NAME}.source", "model")) from None
