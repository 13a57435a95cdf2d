"""The base of all that is stored."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Unknown keys are ignored, so that keys can be added without a new format."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Reviewed(Record):
    """The base for files that users commit and may edit, where a mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", strict=True)
