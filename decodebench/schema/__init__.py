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
    Reach,
    ReferenceInfo,
    Regret,
    Status,
    TextErrors,
    TwinFigures,
)
from .costs import Instructions, Latency, Samples
from .evidence import CellEvidence, ClipProbe, Conditions, FeatureFit, Probe, SegmentEvidence, Stop, Tolerance
from .footprints import FileSet, Footprint, Source
from .long_form import LongForm
from .machines import Machine
from .options import OPTION_NAMES, Dialect, InForce, Options, OptionSource
from .record import Record
from .runs import FORMAT, Margins, MaskResult, Remeasurement, Revision, Run, SuiteInfo, TimedPair
from .tokenized import OwnPrompt, OwnText
from .traces import Candidate, Origin, Replay, Row, Speech, SpeechTokens, Stage, Step, Trace
from .twins import Noise, Range, TwinWeights

__all__ = [
    "FORMAT",
    "OPTION_NAMES",
    "Candidate",
    "Cell",
    "CellEvidence",
    "CellFacts",
    "CheckState",
    "ClipProbe",
    "Conditions",
    "Dialect",
    "Draws",
    "FeatureFit",
    "FileSet",
    "Finding",
    "Footprint",
    "InForce",
    "Instructions",
    "ItemFacts",
    "ItemResult",
    "Latency",
    "LongForm",
    "Machine",
    "Margins",
    "MaskResult",
    "ModelInfo",
    "Noise",
    "OptionSource",
    "Options",
    "Origin",
    "OwnPrompt",
    "OwnText",
    "Placement",
    "Probe",
    "Range",
    "Reach",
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
    "Speech",
    "SpeechTokens",
    "Stage",
    "Status",
    "Step",
    "Stop",
    "SuiteInfo",
    "TextErrors",
    "TimedPair",
    "Tolerance",
    "Trace",
    "TwinFigures",
    "TwinWeights",
]
