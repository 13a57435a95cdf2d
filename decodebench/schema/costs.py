"""What a cell cost: times, which are noisy, and instructions, which are not."""

from .record import Record


class Spread(Record):
    """The median and 95th percentile over all timed requests."""

    median_s: float
    p95_s: float


class Samples(Record):
    """Timings from one process. Each sample covers all the timed items."""

    load_s: float
    total_s: list[float]
    encoder_s: list[float] = []
    prefill_s: list[float] = []  # the first token's time without the encoder's
    first_token_s: list[float] = []
    per_token_s: list[float] = []
    peak_memory: int | None = None  # resident bytes, and those on the GPU
    peak_gpu_memory: int | None = None  # the GPU's share
    cpu_s: list[float] = []  # the worker's, over all its threads and child processes
    other_load: list[float] = []  # the share of the machine's cores that other work took
    busy: list[bool] = []  # empty where that was not recorded
    wait: Spread | None = None  # a server's, from a request to its first token
    gap: Spread | None = None  # and between its tokens
    engine_s: list[float] = []  # the sum of the request times that a server reports, if it does

    @property
    def quiet_s(self) -> list[float]:
        """The totals that are not marked as busy."""
        return [total for at, total in enumerate(self.total_s) if not (self.busy and self.busy[at])]


class Latency(Record):
    median_s: float  # the median of each process's median total; without busy samples, unless all are
    emulated: bool = False
    items: int = 1
    tokens: int = 0
    forward_calls: int = 0
    processes: list[Samples] = []
    audio_s: float | None = None  # in the timed items
    real_time_factor: float | None = None  # seconds of decoding for each second of audio
    tokens_per_s: float | None = None
    first_token_s: float | None = None
    wait: Spread | None = None  # this and the next are the first process's
    gap: Spread | None = None

    @property
    def busy(self) -> bool:
        """Whether every sample was taken on a busy machine."""
        return any(each.total_s for each in self.processes) and not any(each.quiet_s for each in self.processes)


class Instructions(Record):
    """Instructions that the runtime ran on an emulated core in one warm decode of the timed items. Not a time."""

    total: int
    per_token: int
    core: str = ""  # counts are compared on one core model only
    system: str = ""  # a digest of the emulator, Python and C library, which move a count by about 0.1%
    items: int = 1
    tokens: int = 0
    encoder: int | None = None  # None where there is none, where it ran elsewhere, or where it cannot be told apart
    prefill: int | None = None
    steps: int | None = None
