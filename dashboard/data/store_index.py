"""The store's index as a timeline, with the rows of all its cells in one frame."""

import functools
import io
import itertools
import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from decodebench.store import Store, index
from decodebench.store.cell_rows import COLUMNS, FLAGS, NUMBERS, TEXTS, as_csv
from decodebench.store.summaries import RunFile

from .timeline import Timeline

FILES_AT_ONCE = 500  # bounds the memory that their text takes
TYPES = {
    **dict.fromkeys(TEXTS, pa.dictionary(pa.int32(), pa.string())),
    **dict.fromkeys(NUMBERS, pa.float64()),
    **dict.fromkeys(FLAGS, pa.bool_()),
}


class StoreIndex:
    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
        self._lock = threading.Lock()
        self._stamps: set[str] = set()
        self._cells = _frame([])
        self._timeline: Timeline | None = None

    def timeline(self, track: index.Track = iter) -> Timeline:
        """The store as it is now. The same object comes back until a file changes."""
        with self._lock:
            files = index.index_of(self._store).files(track)
            stamps = {file.stamp for file in files}
            if self._timeline is None or stamps != self._stamps:
                new = [file for file in files if file.targets and file.stamp not in self._stamps]
                frames = (_frame(new[at : at + FILES_AT_ONCE]) for at in range(0, len(new), FILES_AT_ONCE))
                self._cells = _joined([self._cells[self._cells["stamp"].isin(stamps)], *frames])
                self._stamps, self._timeline = stamps, Timeline(self._store, files, self._cells)
            return self._timeline


@functools.cache
def index_of(folder: Path) -> StoreIndex:
    """One for all the server's visitors."""
    return StoreIndex(folder)


def _frame(files: list[RunFile]) -> pd.DataFrame:
    content = b"".join([",".join(COLUMNS).encode(), b"\r\n", *(as_csv(file.rows) for file in files)])
    table = csv.read_csv(
        io.BytesIO(content),
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=TYPES),
    )
    stamps = [file.stamp for file in files for _ in itertools.chain(*file.targets.values())]
    frame: pd.DataFrame = table.to_pandas().assign(stamp=pd.Series(stamps, dtype="str").astype("category"))
    return frame


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """`concat` alone would spell out every category in every row."""
    frames = [frame for frame in frames if len(frame)] or [_frame([])]
    joined = pd.concat([frame[[*NUMBERS, *FLAGS]] for frame in frames], ignore_index=True)
    for name in ("stamp", *TEXTS):
        joined[name] = pd.api.types.union_categoricals([frame[name] for frame in frames], sort_categories=True)
    return joined
