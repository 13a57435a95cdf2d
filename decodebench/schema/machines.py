"""Where something was measured."""

from .record import Record


class Machine(Record):
    id: str  # equal for machines whose times can be compared
    system: str = ""
    arch: str = ""
    cpu: str = ""
    cores: int = 0
    gpus: list[str] = []  # the name of the one that workers run on; old runs list all
