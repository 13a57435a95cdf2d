"""What the Cell page takes from a segment's evidence: each token's regret, the sampling check, and the front end."""

import math

import streamlit as st

from decodebench.judge.evidence import Evidence
from decodebench.judge.regrets import Choice, choices_of
from decodebench.schema import Cell, FeatureFit
from decodebench.support.text import counted, percent

from ...data.alignment import mark_spaces, spell
from ...ui import markup
from ...ui.markup import tag, write

SAMPLING_STATES = {
    "passed": ("pass", "The draws fit the reference's distribution."),
    "failed": ("fail", "The draws do not fit the reference's distribution."),
    "unobservable": ("error", "The draws were too few to tell, or could not be held against the reference."),
}


def show(cell: Cell, evidence: Evidence) -> None:
    if evidence.options.do_sample:
        _sampling(cell, evidence)
    if choices := [each for each in choices_of(evidence, evidence.trace) or () if each.result == 0]:
        _regrets(choices, evidence)
    if evidence.front_end:
        _front_end(evidence.front_end)


def _sampling(cell: Cell, evidence: Evidence) -> None:
    st.subheader("Sampling", anchor=False)
    look, verdict = SAMPLING_STATES[cell.checks.get("sampling", "unobservable")]
    markup.notice(verdict, state=look)
    options, draws = evidence.options, cell.draws
    visible = draws and draws.visible_temperature_error
    facts = {
        "Sampler": f"temperature {options.temperature:g}, top_k {options.top_k}, top_p {options.top_p:g}",
        "Drawn": draws and f"{counted(draws.tokens, 'token')} over all items",
        "Further draws of this item": len(evidence.decodes.get("redrawn", ())),
        "Smallest error of temperature that would show": percent(visible) if visible else "none could be promised",
    }
    write(markup.facts(facts))


def _regrets(choices: list[Choice], evidence: Evidence) -> None:
    st.subheader("Regret for each token", anchor=False)
    tolerance, pieces = evidence.tolerance.worst_regret, evidence.trace.pieces

    def card(choice: Choice) -> object:
        look = "fail" if choice.regret > tolerance else "near-tie" if choice.regret else ""
        figure = "banned" if math.isinf(choice.regret) else f"{choice.regret:.3g}"
        token = tag("span", mark_spaces(spell([choice.token], pieces)), tag("small", figure))
        return tag("div", tag("small", choice.step), token, css=f"pair alone {look}")

    write(tag("div", map(card, choices), css="tokens", aria_label="Regret for each token"))
    markup.note(
        "Under each token: how far the reference, given the target's tokens so far, scores it below one that the ",
        f"search could have chosen. The tolerance is {tolerance:g}.",
    )
    rows = ({"step": each.step, "token": each.token, "regret": each.regret} for each in choices)
    markup.download(markup.records(rows), "Regrets")


def _front_end(fit: FeatureFit) -> None:
    st.subheader("Front end", anchor=False)
    if fit.problem:
        markup.notice(fit.problem, state="fail")
        return
    verdict = "are the checkpoint's, within rounding" if fit.agrees else "differ from the checkpoint's"
    markup.notice(f"The target's own features {verdict}.", state="pass" if fit.agrees else "fail")
    write(markup.facts({"Mean difference": f"{fit.error:.3g}", "Values that are far off": percent(fit.far_share)}))
    if fit.left_over and not fit.agrees:
        best_first = sorted(fit.left_over, key=fit.left_over.__getitem__)
        rows = (
            {"Slip": name, "Size": fit.sizes.get(name), "Left unexplained": fit.left_over[name]} for name in best_first
        )
        markup.table(markup.records(rows), "Slips")
