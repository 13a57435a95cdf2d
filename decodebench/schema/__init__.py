"""What is stored: runs, cells, evidence and traces. docs/store.md gives the format's rules."""

from .cells import (
    Cell,
    CellFacts,
    CheckState,
    Draws,
    Finding,
    ItemFacts,
    ItemResult,
    ModelInfo,
    Placement,
    ReferenceInfo,
    Regret,
    Status,
    TextErrors,
)
from .costs import Instructions, Latency, Samples
from .evidence import CellEvidence, Conditions, Probe, SegmentEvidence, Stop, Tolerance
from .footprints import FileSet, Footprint, Source
from .machines import Machine
from .options import Options
from .record import Record
from .runs import FORMAT, Margins, MaskResult, Remeasurement, Revision, Run, SuiteInfo, TimedPair
from .traces import Candidate, Origin, Replay, Row, Stage, Step, Trace

__all__ = [
    "FORMAT",
    "Candidate",
    "Cell",
    "CellEvidence",
    "CellFacts",
    "CheckState",
    "Conditions",
    "Draws",
    "FileSet",
    "Finding",
    "Footprint",
    "Instructions",
    "ItemFacts",
    "ItemResult",
    "Latency",
    "Machine",
    "Margins",
    "MaskResult",
    "ModelInfo",
    "Options",
    "Origin",
    "Placement",
    "Probe",
    "Record",
    "ReferenceInfo",
    "Regret",
    "Remeasurement",
    "Replay",
    "Revision",
    "Row",
    "Run",
    "Samples",
    "SegmentEvidence",
    "Source",
    "Stage",
    "Status",
    "Step",
    "Stop",
    "SuiteInfo",
    "TextErrors",
    "TimedPair",
    "Tolerance",
    "Trace",
]
