"""Two targets of one run."""

import pytest

from decodebench.compare.target_rows import caveat_of, rows_of
from decodebench.compare.targets import compare_targets
from decodebench.judge.accuracy import error_figures, text_errors
from decodebench.measure.latency import latency_of
from decodebench.schema import Cell, InForce, ItemResult, Samples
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


def in_force(source, **options):
    return {name: InForce(value=value, source=source) for name, value in options.items()}


@pytest.mark.parametrize(
    ("theirs", "names"),
    [
        (in_force("runtime", suppress_tokens=[2, 1], eos_token_id=[7], task="transcribe"), []),
        (in_force("runtime", suppress_tokens=[1], eos_token_id=7, num_beams=5), ["num_beams", "suppress_tokens"]),
        (None, []),
    ],
)
def test_options_that_differ_are_named_with_their_sources(theirs, names):
    ours = in_force("checkpoint", suppress_tokens=[1, 2], eos_token_id=7)
    cells = [cell("fp32", [SAID], in_force=ours), cell("int8", [SAID], in_force=theirs)]
    result = compare_targets([run().model_copy(update={"cells": cells})], ("fp32", "int8"))
    (pair,) = result.workloads
    assert [(each.name, each.sides) for each in pair.other_options] == [
        (name, (ours.get(name), theirs[name])) for name in names
    ]
    assert [row[0] for row in rows_of(pair)][: len(names)] == names and bool(caveat_of(result)) == bool(names)


@pytest.mark.parametrize(("target", "failing"), [("int8", ["other"]), ("fp32", [])])
def test_the_second_target_does_not_pass_while_it_fails_a_workload_of_its_own(target, failing):
    cells = [cell("fp32", [SAID]), cell("int8", [SAID]), Cell(workload="other", target=target, status="fail")]
    runs = [run().model_copy(update={"cells": cells})]
    result = compare_targets(runs, ("fp32", "int8"))
    assert (result.failing_alone, result.regressed) == (failing, bool(failing))
    assert not compare_targets(runs, ("fp32", "int8"), ["calls"]).regressed
