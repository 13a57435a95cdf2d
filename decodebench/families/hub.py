"""Downloads from huggingface.co, into its usual cache."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..errors import CannotMeasure
from ..support import progress


def download(
    repository: str,
    patterns: list[str],
    revision: str | None = None,
    is_whole: Callable[[Path], object] | None = None,
    offline: bool = False,
) -> Path:
    """Returns the files' folder. With `offline`, or on any error, a cached copy is used if it `is_whole`.

    By default it is whole if it has a file for each pattern.
    """
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    def cached(at: str | None) -> Path | None:
        if not isinstance(config := try_to_load_from_cache(repository, "config.json", revision=at), str):
            return None
        folder = Path(config).parent
        whole = is_whole(folder) if is_whole else all(any(folder.glob(each)) for each in patterns)
        return folder if whole else None

    if offline:
        if folder := cached(revision):
            return folder
        raise CannotMeasure(
            f"{repository} is not in the hub's cache, and --python uses no network; "
            f"fetch it with `hf download {repository}`, or give a folder as the model's source"
        )
    try:
        with _without_its_bars():
            # As in transformers, the commit is that of config.json: a mirror's index may name one that it lacks.
            commit = Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
            with nullcontext() if cached(commit) else progress.bar(f"Fetching {repository}"):
                return Path(snapshot_download(repository, revision=commit, allow_patterns=patterns))
    except Exception as error:  # the hub's errors and its HTTP client's share no base
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
            raise CannotMeasure(f"the disk has no room for {repository}; free some, or set HF_HOME") from error
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        why = f"refused {repository} (HTTP {status})" if status else f"could not be reached for {repository}"
        if folder := cached(revision):
            progress.notice(f"The hub {why}. Going on with the copy in its cache.")
            return folder
        hint = "; if it is gated or private, accept its terms there and set HF_TOKEN" if status in (401, 403) else ""
        raise CannotMeasure(f"The hub {why}{hint}") from error


@contextmanager
def _without_its_bars() -> Iterator[None]:
    """Turns off the hub's progress bars. The setting is process-wide, so it is restored afterwards."""
    from huggingface_hub import utils

    were_on = not utils.are_progress_bars_disabled()
    if were_on:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        if were_on:
            utils.enable_progress_bars()
