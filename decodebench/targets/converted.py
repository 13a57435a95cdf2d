"""What the backends that run a converted file share."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from ..environments import Environment
from ..errors import CannotMeasure
from ..support import cache
from .base import Keys, Launch, RuntimeKeys
from .exports import Artifact


class ArtifactKeys(RuntimeKeys):
    paths = (*Keys.paths, "artifact")

    artifact: str | None = None

    @property
    def own_file(self) -> str | None:
        return self.artifact


class ConvertedKeys(ArtifactKeys):
    granularity: Literal["tensor", "channel"] | None = None

    @model_validator(mode="after")
    def _granularity_applies(self) -> Self:
        if self.granularity and self.precision != "int8":
            raise ValueError('`granularity` needs precision = "int8"')
        if self.granularity and self.artifact:
            raise ValueError("an `artifact` is not converted again; remove `granularity`")
        return self


def one_file(environment: Environment, adapter: str, keys: ArtifactKeys, made: Artifact | None, suffix: str) -> Launch:
    """The launch for a one-file model: the exported file, or else the team's, given directly or in a folder."""
    path = made.folder if made else Path(str(keys.artifact))
    if path.is_dir():
        found = sorted(path.glob(f"*{suffix}"))
        if len(found) != 1:
            raise CannotMeasure(f"{path} holds {len(found)} {suffix} files; name one as the `artifact`")
        path = found[0]
    settings, digests = (
        {"path": path, "threads": keys.threads, "settings": keys.settings},
        {path.name: cache.file_digest(path)},
    )
    return Launch(environment, adapter, settings, digests, made.versions if made else {}, own_artifact=not made)
