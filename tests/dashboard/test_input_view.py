"""The Cell page's view of what was decoded."""

import io
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from decodebench.schema import Cell, Finding, ItemResult, Machine, Revision, Run, SuiteInfo, Trace
from decodebench.store import Store
from decodebench.support import cache
from decodebench.support.bundled import EXAMPLE
from tests.dashboard.browsing import touring

QUIET = 0.01
PIECES = {1: "An", 2: "Ġapple", 3: "Ġa", 4: "Ġday"}


def penalised(store):
    """A real cell's evidence, with a prompt in which the missed " a" also starts another token."""
    example = Store(EXAMPLE)
    real = next(cell for run in example.runs()[0] for cell in run.cells if cell.workload == "embeds-penalty")
    evidence, trace = example.evidence(real.evidence), store.add_trace(Trace(sequences=[[4]], pieces=PIECES))
    segment = evidence.segments[0].model_copy(update={"prompt": list(PIECES)})
    for name in (name for names in segment.decodes.values() for name in names):
        store.add_trace(example.trace(name))
    return Cell(
        workload="penalty",
        target="t",
        status="fail",
        items=[ItemResult(id="0", prompt="An apple a day", tokens=[4], traces=[trace])],
        findings=[Finding(kind="penalty-context", item="0", message="", evidence={"tokens": [3]})],
        evidence=store.add_evidence(evidence.model_copy(update={"segments": [segment]})),
    )


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    store = Store(folder / ".decodebench")
    soundfile.write(folder / "quiet.wav", QUIET * np.sin(np.arange(8000)), 16_000)
    messages = [{"role": "system", "content": "<b>Be brief</b>"}, {"role": "user", "content": "Tea?"}]
    items = {
        "chat": ItemResult(id="tea", messages=messages),
        "clip": ItemResult(id="quiet", audio="quiet.wav", audio_sha256=cache.file_digest(folder / "quiet.wav")),
    }
    cells = [Cell(workload=name, target="t", status="pass", items=[item]) for name, item in items.items()]
    about = {"revision": Revision(id="r"), "machine": Machine(id="m"), "suite": SuiteInfo(name="s.toml")}
    store.add(Run(id="run", created=datetime.now(UTC), cells=[*cells, penalised(store)], **about))
    with touring(browser, folder) as go:
        yield go


def test_a_chat_is_shown_as_text(visit):
    expect(visit("cell?workload=chat").locator(".verbatim").first).to_have_text("system: <b>Be brief</b>\nuser: Tea?")


def test_only_the_token_that_a_penalty_missed_is_marked(visit):
    prompt = visit("cell?workload=penalty").locator(".verbatim").first
    expect(prompt).to_have_text("An apple a day")
    expect(prompt.locator("mark")).to_have_text([" a"])


def test_a_quiet_clip_plays_quietly(visit):
    page = visit("cell?workload=clip")
    page.wait_for_function("() => document.querySelector('audio')?.duration > 0")
    played, _ = soundfile.read(
        io.BytesIO(page.request.get(page.evaluate("document.querySelector('audio').src")).body())
    )
    assert played.max() == pytest.approx(QUIET, rel=0.05)
