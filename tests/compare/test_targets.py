"""Two targets of one run."""

import pytest

from decodebench.compare.targets import compare_targets
from decodebench.judge.accuracy import error_figures, text_errors
from decodebench.measure.latency import latency_of
from decodebench.schema import Cell, ItemResult, Samples
from tests.cli.test_matrix import run

SAID = "the quick brown fox jumps over the lazy dog again"


def timed(seconds, busy=False, emulated=False):
    return latency_of([Samples(load_s=1, total_s=[seconds], busy=[busy])], emulated=emulated)


def cell(target, texts, **fields):
    items = [
        ItemResult(
            id=f"{at}.wav", audio_sha256=str(at), transcript=SAID, text=text, text_errors=text_errors(SAID, text)
        )
        for at, text in enumerate(texts)
    ]
    return Cell(workload="calls", target=target, status="pass", items=items, **error_figures(items), **fields)


def compared(texts, **fields):
    cells = [cell("fp32", [SAID] * 20, latency=timed(2)), cell("int8", texts, **fields)]
    return compare_targets([run().model_copy(update={"cells": cells})], ("fp32", "int8"))


@pytest.mark.parametrize(
    ("spoiled", "regressed", "incomplete"), [(0, False, False), (1, False, True), (10, True, False)]
)
def test_lost_words_are_sure_only_over_enough_clips(spoiled, regressed, incomplete):
    result = compared(["the quick brown fox"] * spoiled + [SAID] * (20 - spoiled))
    assert (result.regressed, result.incomplete) == (regressed, incomplete)
    assert [(each.id, each.errors) for each in result.workloads[0].worse] == [
        (f"{at}.wav", (0, 6)) for at in range(spoiled)
    ]


@pytest.mark.parametrize(("conditions", "speed_up"), [({}, 2), ({"busy": True}, None), ({"emulated": True}, None)])
def test_only_times_that_count_give_a_speed_up(conditions, speed_up):
    assert compared([SAID] * 20, latency=timed(1, **conditions)).workloads[0].speed_up == speed_up
