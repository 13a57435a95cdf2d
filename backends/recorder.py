"""Turns the scores of each decoding step into a trace whose size does not depend on the vocabulary.

Every backend reports the same way: `begin` with the model's scores, `stage` after each logits
processor, `end`, and for beams `kept`. Scores are [rows, vocabulary]; each item owns an equal run of rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .decoder.rules import banned_tokens, forced_tokens, penalised
from .decoder.scores import log_softmax, log_sum, top_indices
from .request import Request

TOP_TOKENS = 12
MASKED = -5e3  # the weakest fill in use is −1e4, and real scores stay far above half of that
MOST_LISTED = 16

Tokens = tuple[int, ...]


class Recorder:
    def __init__(self, request: Request, along: list[list[int]] | None = None) -> None:
        self.request = request
        self.along = along
        self.steps: list[list[dict[str, Any]]] = [[] for _ in request.prompts]
        self.forced_steps = 0  # how much of Whisper's prefix the loop generates rather than feeds
        self.scores_traceable = True  # a beam's score is the sum of what was recorded
        self.restarted = False
        self.first_bad_step: int | None = None  # where the model's own scores first held NaN or +inf
        self._beams = 1 if along is not None else request.options.num_beams
        self._masked = MASKED / min(1.0, request.options.temperature if request.options.do_sample else 1.0)
        self._start: int | None = None
        self._items = [_Item() for _ in request.prompts]

    def restart(self) -> None:
        """A new decoding loop begins. Whisper's fallbacks and timestamp seeks run several, which fit no one trace."""
        if self._start is not None:
            self.restarted = True
            self.steps = [[] for _ in self.steps]

    def begin(self, ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Returns the scores for the processors: when forcing a beam's path, log-probabilities as in beam search."""
        if self.along is not None and self.request.options.normalises_first:
            scores = log_softmax(scores)
        if self.restarted:
            return scores
        if self._start is None:
            self._start = self.request.width if self.request.family == "whisper" else ids.shape[1]
            self.forced_steps = self._start - ids.shape[1]
        self._index = ids.shape[1] - self._start
        self._share = len(ids) // len(self._items)
        for number, item in enumerate(self._items):
            first = number * self._share
            item.begin(self, number, {first + row: ids[first + row].tolist() for row in range(self._share)})
        self.stage("model", scores)
        if self.first_bad_step is None and any(item.rows and _is_bad(item.stages[0]) for item in self._items):
            self.first_bad_step = self._index
        return scores

    def stage(self, name: str, scores: np.ndarray) -> None:
        if self.restarted:
            return
        for item in self._items:
            item.stage(self, name, scores)

    def end(self, scores: np.ndarray) -> np.ndarray:
        """Returns the scores to choose from: unchanged, unless teacher-forcing."""
        if self.restarted:
            return scores
        if self.request.options.normalises_last:
            scores = log_softmax(scores)
        for item, steps in zip(self._items, self.steps, strict=True):
            if item.rows:
                if steps and steps[-1]["index"] == self._index:
                    steps.pop()  # old releases apply their sampling warpers as a second list
                steps.append(item.end(self, scores))
        if self.along is None or self._index < 0:
            return scores
        forced = np.full_like(scores, -np.inf)
        stop = self.request.options.eos_token_id[:1] or [0]
        for row, tokens in enumerate(self.along):
            forced[row, (tokens[self._index :] or stop)[0]] = 0.0
        return forced

    def kept(self, flat_indices: np.ndarray) -> None:
        """The candidates that beam search really kept: [searches, kept] indices into beams × vocabulary."""
        if self.restarted:
            return
        searches = len(flat_indices) // len(self._items)
        for number, (item, steps) in enumerate(zip(self._items, self.steps, strict=True)):
            if item.rows:
                own = flat_indices[number * searches : (number + 1) * searches]
                item.kept(self, steps[-1], number * self._share, own)


class _Row:
    """One distinct live sequence of an item."""

    def __init__(self, at: int, ids: list[int], context: list[int], parent: int | None, score: float) -> None:
        self.at, self.ids, self.context, self.parent, self.score = at, ids, context, parent, score
        self.awaiting_penalty: np.ndarray = np.zeros(0, np.int64)
        self.scores: np.ndarray = np.zeros(0, np.float32)


class _Item:
    def __init__(self) -> None:
        self.rows: list[_Row] = []
        self.stages: list[dict[str, Any]] = []
        self._started = False
        self._row_at: dict[int, int] = {}
        self._kept: set[tuple[int, int]] | None = None

    def begin(self, recorder: Recorder, number: int, sequences: dict[int, list[int]]) -> None:
        options, index = recorder.request.options, recorder._index
        parents = {tuple(row.ids): place for place, row in enumerate(self.rows)}
        rows: list[_Row] = []
        seen: dict[Tokens, int] = {}
        self._row_at = {}
        for at, ids in sequences.items():
            parent = parents.get(tuple(ids[:-1]))
            if self._started and (parent is None or self._is_over(recorder, number, parent, ids[-1])):
                continue
            if tuple(ids) not in seen:
                seen[tuple(ids)] = len(rows)
                score = 0.0 if parent is None else self.rows[parent].score + float(self.rows[parent].scores[ids[-1]])
                context = ids
                if options.searches.penalties_skip_prompt:
                    context = ids[len(ids) - index :]
                elif recorder.request.family != "whisper":
                    # From the request, since the point is to notice when the library does not see the prompt.
                    context = options.searches.penalised(recorder.request.prompts[number]) + ids[len(ids) - index :]
                rows.append(_Row(at, ids, context, parent, score))
            self._row_at[at] = seen[tuple(ids)]
        if options.repetition_penalty != 1.0 and index >= 0:
            for row in rows:
                row.awaiting_penalty = np.array(sorted(set(row.context) - {options.pad_token_id}), np.int64)
        self.rows, self.stages, self._started, self._kept = rows, [], True, None

    def _is_over(self, recorder: Recorder, number: int, parent: int, token: int) -> bool:
        """Finished rows stay in a batch, filled with padding."""
        if recorder.along is not None:
            return recorder._index >= len(recorder.along[number])
        ended = recorder._index > 0 and token in recorder.request.options.eos_token_id
        return ended or (self._kept is not None and (parent, token) not in self._kept)

    def stage(self, recorder: Recorder, name: str, scores: np.ndarray) -> None:
        if not self.rows:
            return
        penalty = recorder.request.options.repetition_penalty
        own = scores[[row.at for row in self.rows]]
        masked = own <= recorder._masked
        self.stages.append(
            {
                "name": name,
                "nan": int(np.isnan(own).sum()),
                "posinf": int((own == np.inf).sum()),
                "masked": int(masked.sum()),
                "empty_rows": int(masked.all(-1).sum()),
            }
        )
        for row, after in zip(self.rows, own, strict=True):
            tokens = row.awaiting_penalty = row.awaiting_penalty[row.awaiting_penalty < len(after)]
            if len(tokens) and len(row.scores):
                with np.errstate(all="ignore"):
                    done = np.isclose(after[tokens], penalised(row.scores[tokens], penalty), rtol=1e-2, atol=1e-6)
                    done &= (after[tokens] != row.scores[tokens]) | (np.abs(penalty - 1) < 1e-2) | (after[tokens] == 0)
                row.awaiting_penalty = tokens[~(done | ~(after[tokens] > recorder._masked))]
            row.scores = after

    def end(self, recorder: Recorder, scores: np.ndarray) -> dict[str, Any]:
        options, index = recorder.request.options, recorder._index
        step: dict[str, Any] = {"index": index, "stages": self.stages, "rows": [], "candidates": []}
        usable = []
        for row in self.rows:
            row.scores = scores[row.at].copy()
            usable.append(np.where((row.scores > recorder._masked) & (row.scores < np.inf), row.scores, -np.inf))
            banned: Sequence[int] = ()
            if index >= 0 and not forced_tokens(options, index, len(row.ids)):
                banned = banned_tokens(options, row.context, index)
            tokens = np.array([token for token in banned if token < len(row.scores)], np.int64)
            step["rows"].append(
                {
                    "parent": row.parent,
                    "token": None if row.parent is None else row.ids[-1],
                    "score": _rounded(row.score),
                    **_ranked(usable[-1]),
                    "unmasked": tokens[row.scores[tokens] > recorder._masked][:MOST_LISTED].tolist(),
                    "unpenalised": _highest(row, None if index == 0 else MOST_LISTED),
                }
            )
        if recorder._beams > 1:
            totals = np.concatenate([own + np.float32(row.score) for row, own in zip(self.rows, usable, strict=True)])
            # One more than a sound search keeps, so that the margin at the cut is known.
            best = _best(totals, options.candidates_needed + 1)
            step["candidates"] = [self._candidate(recorder, *divmod(flat, scores.shape[1])) for flat in best]
        return step

    def kept(self, recorder: Recorder, step: dict[str, Any], first_row: int, searches: np.ndarray) -> None:
        self._kept = set()
        listed = {(candidate["parent"], candidate["token"]): candidate for candidate in step["candidates"]}
        counts = []
        for search, flat_indices in enumerate(searches):
            beams, tokens = np.divmod(flat_indices, len(self.rows[0].scores))
            counts.append(int(np.isin(tokens, recorder.request.options.eos_token_id).sum()))
            for beam, token in zip(beams.tolist(), tokens.tolist(), strict=True):
                parent = self._row_at.get(first_row + search * recorder._beams + beam)
                if parent is not None and not self.rows[parent].scores[token] <= recorder._masked:
                    self._kept.add((parent, token))
                    if (parent, token) not in listed:
                        listed[parent, token] = self._candidate(recorder, parent, token)
                    listed[parent, token]["kept"] = True
        step.update(candidates=list(listed.values()), kept=searches.shape[1], kept_eos=max(counts))

    def _candidate(self, recorder: Recorder, parent: int, token: int) -> dict[str, Any]:
        row = self.rows[parent]
        eos = token in recorder.request.options.eos_token_id
        return {"parent": parent, "token": token, "score": _rounded(row.score + float(row.scores[token])), "eos": eos}


def _highest(row: _Row, count: int | None) -> list[int]:
    """Of the tokens that the penalty passed over, those likeliest to change the output."""
    tokens = row.awaiting_penalty
    return list(tokens[np.argsort(-row.scores[tokens], kind="stable")][:count].tolist())


def _ranked(usable: np.ndarray) -> dict[str, Any]:
    """A row's best tokens, and what turns their scores into log-probabilities. Masked scores are −inf."""
    top = [[token, _rounded(usable[token])] for token in _best(usable, TOP_TOKENS)]
    return {"top": top, "normaliser": _rounded(log_sum(usable)) if top else None}


def _is_bad(stage: dict[str, Any]) -> bool:
    return bool(stage["nan"] or stage["posinf"] or stage["empty_rows"])


def _best(scores: np.ndarray, count: int) -> list[int]:
    return [index for index in top_indices(scores, count).tolist() if scores[index] > -np.inf]


def _rounded(score: float) -> float | None:
    return round(float(score), 5) if math.isfinite(score) else None
