"""What the table measures: each way of masking and each chain of logits processors, with inputs and right answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

VOCABULARY = 2048
KEPT, CLAMPED = "-inf", "-inf clamped"  # the second is what the TFLite converter makes of −inf by default
FILLS = (KEPT, CLAMPED, "min", "-1e9", "-1e4")
PRECISIONS = ("fp32", "fp16", "bf16", "int8")
EMPTY_ROWS = {"select": "empty-row-select", "add": "empty-row"}  # a way → the row where it masks every score
WAYS = ("scatter", "select", "add", "multiply", "scatter-twice", "add-twice", *EMPTY_ROWS.values())

_EOS, _FORCED = 41, 300
_FIRST, _SECOND = (5, 19, _EOS), (_EOS, 77)  # two lists of banned tokens that share one
_LENGTH = 3  # the processors below act at this length of the sequence…
_IDLE_LENGTH = 6  # …and, but for those that always act, not at this one


@dataclass(frozen=True)
class MaskProbe:
    inputs: dict[str, np.ndarray]
    banned: np.ndarray  # [vocabulary] of bool


@dataclass(frozen=True)
class MaskCase:
    name: str
    fill: str
    precision: str
    probes: tuple[MaskProbe, ...]
    processors: tuple[tuple[str, list[Any]], ...] = ()  # transformers' class names, with their arguments

    @property
    def recipe(self) -> dict[str, Any]:
        """As the workers take it."""
        return {
            "way": None if self.processors else self.name,
            "processors": self.processors,
            "fill": KEPT if self.fill == CLAMPED else self.fill,
            "keep_inf": self.fill == KEPT,
            "precision": self.precision,
        }


@dataclass(frozen=True)
class _Processor:
    name: str
    arguments: list[Any]
    bans: Iterable[int]
    always: bool = False


_ALL_BUT_FORCED = [token for token in range(VOCABULARY) if token != _FORCED]
_PROCESSORS = {
    "suppress": _Processor("TFSuppressTokensLogitsProcessor", [list(_FIRST)], _FIRST, always=True),
    "begin-suppress": _Processor("TFSuppressTokensAtBeginLogitsProcessor", [list(_SECOND), _LENGTH], _SECOND),
    "min-length": _Processor("TFMinLengthLogitsProcessor", [_LENGTH + 1, _EOS], [_EOS]),
    "bad-words": _Processor("TFNoBadWordsLogitsProcessor", [[[_FIRST[0]]], _EOS], _FIRST[:1], always=True),
    "force-tokens": _Processor("TFForceTokensLogitsProcessor", [[[_LENGTH, _FORCED]]], _ALL_BUT_FORCED),
    "forced-eos": _Processor("TFForcedEOSTokenLogitsProcessor", [_LENGTH + 1, _FORCED], _ALL_BUT_FORCED),
}
CHAINS = {
    **{name: (name,) for name in _PROCESSORS},
    "chained-masks": ("min-length", "begin-suppress"),  # both ban EOS
    "chained-bans": ("bad-words", "suppress"),  # both ban one ordinary token
    "chained-apart": ("bad-words", "begin-suppress"),  # no token in common
    "chained-force": ("suppress", "force-tokens"),
}
NAMES = (*WAYS, *CHAINS)


def all_cases() -> Iterator[MaskCase]:
    for way in WAYS:
        probes = (_way_probe(way),)
        yield from (MaskCase(way, fill, precision, probes) for fill in FILLS for precision in PRECISIONS)
    for name, links in CHAINS.items():
        chain = [_PROCESSORS[link] for link in links]
        both = (_chain_probe(chain, _LENGTH), _chain_probe(chain, _IDLE_LENGTH))
        classes = tuple((processor.name, processor.arguments) for processor in chain)
        yield from (MaskCase(name, fill, kind, both, classes) for fill in (KEPT, CLAMPED) for kind in ("fp32", "fp16"))


def _scores() -> np.ndarray:
    """The tokens that the cases ban score highest, so a lost mask shows. All are exact in bfloat16."""
    scores = np.round(np.random.default_rng(0).normal(size=VOCABULARY).clip(-4, 4) * 16) / 16
    scores[[1000, 1500]] = 6, 7
    scores[[*_FIRST, *_SECOND[1:]]] = 8, 9, 11, 10
    return scores[None].astype(np.float32)


def _flags(tokens: Iterable[int]) -> np.ndarray:
    return np.isin(np.arange(VOCABULARY), list(tokens))


def _way_probe(way: str) -> MaskProbe:
    if way in EMPTY_ROWS.values():  # attention at a padded position; scores under −16 push float16's minimum to −inf
        banned = np.ones(VOCABULARY, bool)
        return MaskProbe({"scores": _scores() - 32, "first": banned[None]}, banned)
    lists = {"first": _FIRST, "second": _SECOND} if way.endswith("twice") else {"first": _FIRST}
    masks = {
        name: np.array(tokens, np.int32) if way.startswith("scatter") else _flags(tokens)[None]
        for name, tokens in lists.items()
    }
    return MaskProbe({"scores": _scores(), **masks}, _flags(token for tokens in lists.values() for token in tokens))


def _chain_probe(chain: list[_Processor], length: int) -> MaskProbe:
    acting = [processor for processor in chain if processor.always or length == _LENGTH]
    ids = np.arange(100, 108, dtype=np.int32)[None]
    inputs = {"scores": _scores(), "ids": ids, "length": np.array([length], np.int32)}
    return MaskProbe(inputs, _flags(token for processor in acting for token in processor.bans))
