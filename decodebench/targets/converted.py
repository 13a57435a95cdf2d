"""The keys of backends that run a converted file."""

from typing import Literal, Self

from pydantic import model_validator

from .base import Keys


class ConvertedKeys(Keys):
    paths = (*Keys.paths, "artifact")

    artifact: str | None = None
    granularity: Literal["tensor", "channel"] | None = None

    @model_validator(mode="after")
    def _granularity_applies(self) -> Self:
        if self.granularity and self.precision != "int8":
            raise ValueError('`granularity` needs precision = "int8"')
        if self.granularity and self.artifact:
            raise ValueError("an `artifact` is not converted again; remove `granularity`")
        return self

    @property
    def own_file(self) -> str | None:
        return self.artifact

    @property
    def coarse(self) -> bool:
        return self.granularity == "tensor" or self.artifact is not None
