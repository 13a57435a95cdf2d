"""The files and packages that a cell ran on. Paths are relative to the suite file, unless they share no folder."""

from .record import Record


class FileSet(Record):
    files: dict[str, str] = {}  # path → SHA-256
    folders: list[str] = []  # folders tracked in full, so that a new file in one is a change


class Footprint(Record):
    checkpoint: FileSet = FileSet()
    fetched: bool = False  # the checkpoint is the hub's or a stand-in, so its files are listed by name alone
    target: FileSet = FileSet()  # what the suite names for the target, and what its worker was seen to open
    opened: list[str] = []  # those of `checkpoint` and `target` that the team's code was seen to open
    absent: list[str] = []  # paths that the code looked for in the project and did not find; adding one is a change
    absent_modules: dict[str, str] = {}  # the same for imports: folder → module names, with spaces between
    outputs: list[str] = []  # patterns for the files that the worker wrote
    committed: list[str] = []  # the files that the run's commit contains exactly as they ran
    unsteady: list[str] = []  # the files that changed while the run went on
    packages: dict[str, str] = {}  # name → version, of all that a plugin or a team's own interpreter imported
    installed: dict[str, dict[str, str]] = {}  # a folder of the team's own interpreter → those packages → their digests


class Source(Record):
    """A folder or wheel that was given to --with."""

    path: str
    digest: str
    committed: bool = False
