"""What is stored: runs, cells, evidence and traces. docs/store.md gives the format's rules."""

from .cells import (
    CUT_SHORT,
    ENDS_DECODING,
    Cell,
    CheckState,
    Finding,
    ItemResult,
    Kind,
    Latency,
    ModelInfo,
    Placement,
    ReferenceInfo,
    Samples,
    Status,
    TextErrors,
)
from .record import Record
from .runs import FORMAT, Machine, MaskResult, Remeasurement, Revision, Run, SuiteInfo, TimedPair
from .traces import Candidate, Origin, Row, Stage, Step, Trace

__all__ = [
    "CUT_SHORT",
    "ENDS_DECODING",
    "FORMAT",
    "Candidate",
    "Cell",
    "CheckState",
    "Finding",
    "ItemResult",
    "Kind",
    "Latency",
    "Machine",
    "MaskResult",
    "ModelInfo",
    "Origin",
    "Placement",
    "Record",
    "ReferenceInfo",
    "Remeasurement",
    "Revision",
    "Row",
    "Run",
    "Samples",
    "Stage",
    "Status",
    "Step",
    "SuiteInfo",
    "TextErrors",
    "TimedPair",
    "Trace",
]
