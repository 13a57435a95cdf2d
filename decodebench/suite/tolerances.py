"""The suite's [tolerances]."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ..support.validation import Table

Share = Annotated[float, Field(ge=0, le=1)]


class Tolerances(Table):
    """Overrides of tolerances. None keeps the default from precisions.py."""

    fp32: NonNegativeFloat | None = None
    fp16: NonNegativeFloat | None = None
    bf16: NonNegativeFloat | None = None
    int8: NonNegativeFloat | None = None
    int8_cell: Share | None = None
    int8_item: Share | None = None
    sampled_tokens: NonNegativeInt | None = None

    @property
    def written(self) -> dict[str, float]:
        return self.model_dump(exclude_unset=True, exclude_none=True)
