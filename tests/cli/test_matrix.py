"""What the terminal and the tables say beside a status."""

from datetime import UTC, datetime

import pytest

from decodebench.cli.history_table import print_history
from decodebench.cli.matrix import print_run
from decodebench.cli.next_step import next_step
from decodebench.defaults import DEFAULT_STORE
from decodebench.measure.latency import latency_of
from decodebench.schema import Cell, Machine, Revision, Run, Samples, SuiteInfo
from decodebench.schema.cells import Draws, Regret
from decodebench.store.tables import frame_of

REGRET = Regret(tokens=99, top1=0.97, top1_interval=(0.9, 0.99), mean=0.012, worst=0.74)


def run(**fields):
    origin = {"revision": Revision(id="r"), "machine": Machine(id="m"), "suite": SuiteInfo(name="s")}
    cell = Cell(workload="w", target="t", status="pass", **fields)
    return Run(id="run", created=datetime(2030, 1, 1, tzinfo=UTC), cells=[cell], **origin)


@pytest.mark.parametrize("state", ["passed", "unobservable"])
def test_a_status_says_what_could_not_be_observed(state, capsys):
    own = run(checks={"finite-scores": state})
    print_run(own)
    print_history([own], "", stderr=False)
    printed = capsys.readouterr().out
    for words in ("pass°", "° could not observe finite-scores", "pass (1 check unobserved)"):
        assert (words in printed) == (state == "unobservable")


@pytest.mark.parametrize(
    ("fields", "shown"), [({}, False), ({"precision": "int8"}, True), ({"draws": Draws(tokens=9)}, True)]
)
def test_closeness_is_printed_where_tokens_may_differ(fields, shown, capsys):
    print_run(run(regret=REGRET, kl_divergence=0.004, **fields))
    words = "top-1 agreement 97% (90% to 99%); mean regret 0.012; worst regret 0.74; KL divergence 0.004"
    assert (words in capsys.readouterr().out) == shown


def test_the_cells_table_has_the_figures_with_their_intervals():
    row = frame_of([run(regret=REGRET, draws=Draws(tokens=9), wer=0.1, wer_interval=(0.05, 0.2))]).iloc[0]
    assert list(row[["wer_high", "top1_low", "worst_regret", "draws"]]) == [0.2, 0.9, 0.74, 9]


@pytest.mark.parametrize(("busy", "mark"), [(False, ""), (True, "~")])
def test_speeds_are_printed_with_what_they_are_worth(busy, mark, capsys):
    samples = Samples(load_s=1, total_s=[2], first_token_s=[0.25], busy=[busy])
    print_run(run(latency=latency_of([samples], audio_s=16, tokens=50), model_bytes=151_000_000))
    printed = " ".join(capsys.readouterr().out.split())
    assert f"w on t 2.00 s{mark} 25.0{mark} 250 ms{mark} 0.125{mark} 151.0 MB" in printed
    assert ("timed on a busy machine" in printed) == busy


@pytest.mark.parametrize(("count", "tables"), [(4, 1), (20, 4)])
def test_many_targets_go_into_several_tables_with_their_names_whole(count, tables, capsys):
    names = [f"tflite-arm-old-runtime-{at:02}" for at in range(count)]
    own = run().model_copy(update={"cells": [Cell(workload="w", target=name, status="pass") for name in names]})
    print_run(own)
    lines = capsys.readouterr().out.splitlines()
    assert [word for line in lines for word in line.split() if word.startswith("tflite")] == names
    assert sum(line.startswith("w ") for line in lines) == tables


def test_the_output_ends_with_one_matrix_of_the_targets_that_ran(capsys):
    states = {"torch-cuda": "skipped"} | dict.fromkeys(("torch-cpu", "tensorflow", "onnxruntime", "tflite-x86"), "pass")
    cells = [Cell(workload="whisper-greedy", target=name, status=status) for name, status in states.items()]
    print_run(run().model_copy(update={"cells": cells}))
    *_, targets, _, row, _, total = capsys.readouterr().out.splitlines()
    assert (targets.split(), row.count("pass")) == (list(states)[1:], 4)
    assert "torch-cuda" in total


@pytest.mark.parametrize(
    ("status", "built_in", "words"),
    [("pass", True, "init"), ("pass", False, "gate --suite s"), ("fail", True, "dashboard"), ("error", True, None)],
)
def test_the_next_step_follows_the_run(status, built_in, words):
    cells = [Cell(workload="w", target="t", status=status)]
    step = next_step(
        run().model_copy(update={"cells": cells, "suite": SuiteInfo(name="s", built_in=built_in)}), DEFAULT_STORE
    )
    assert (step and step[1]) == (words and f"decodebench {words}")
