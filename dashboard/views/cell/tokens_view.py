"""The Cell page's aligned tokens, and the n-best list."""

from markupsafe import Markup

from decodebench.schema.paths import first_difference
from decodebench.support.text import counted

from ...data.alignment import Group, Pair, align, differs, groups, mark_spaces, spell
from ...data.segments import SegmentTraces, TracedTokens
from ...ui import markup
from ...ui.markup import tag, write


def show(segment: SegmentTraces) -> None:
    target, reference = segment.target, segment.reference
    if not target.trace.sequences:
        markup.note(f"The target returned no tokens: {target.trace.error or 'no error is recorded'}")
    elif reference is None:
        own = [*_prefix(target, segment), *groups(target.tokens, segment.pieces)]
        write(_strip(["Target"], [tag("div", tag("small", each.step), _token(each), css="pair alone") for each in own]))
        markup.note("The reference has no tokens of its own to set beside these, as when they are sampled.")
        markup.download(markup.records(_columns("target", each) for each in own), "Tokens")
    else:
        _aligned(segment, reference)
    if len(target.trace.sequences) > 1:
        markup.table(markup.records(_results(segment)), "Results")
    if warnings := target.trace.warnings:
        summary = tag("summary", f"The library gave {counted(len(warnings), 'warning')}")
        write(tag("details", summary, (tag("p", each, css="note") for each in warnings)))


def _aligned(segment: SegmentTraces, reference: TracedTokens) -> None:
    target = segment.target
    # Some targets do not report Whisper's prefix, and then there is nothing to hold against the reference's.
    with_prefix = bool(reference.trace.prefix and target.trace.prefix)
    pairs = align(_prefix(reference, segment), _prefix(target, segment)) if with_prefix else []
    pairs += align(groups(reference.tokens, segment.pieces), groups(target.tokens, segment.pieces))
    first = next((at for at, pair in enumerate(pairs) if differs(pair)), None)
    if not segment.findings:
        look = "error"
    elif any(each.fails for each in segment.findings):
        look = "fail"
    else:
        look = "near-tie"
    cards = [_card(pair, look, _parting_step(pair) if at == first else None) for at, pair in enumerate(pairs)]
    write(_strip(["Reference", "Target"], cards))
    markup.note(
        "The tokens are equal. " if first is None else f"First divergence at step {_parting_step(pairs[first])}. ",
        "Ids are under the text; tokens that share a character share a box. ␣ is a space",
        ", ≠ a difference and ∅ no token" if first is not None else None,
        ". Negative steps are Whisper's forced prefix." if with_prefix else ".",
    )
    rows = (_columns("reference", ours) | _columns("target", theirs) for ours, theirs in pairs)
    markup.download(markup.records(rows), "Tokens")


def _prefix(side: TracedTokens, segment: SegmentTraces) -> list[Group]:
    prefix = side.trace.prefix or []
    return groups(prefix, segment.pieces, -len(prefix))


def _parting_step(pair: Pair) -> int:
    """Two characters may share their first token, and part only at the second."""
    ours, theirs = pair
    if ours and theirs:
        return theirs.step + first_difference(list(ours.tokens), list(theirs.tokens))
    return next(each.step for each in pair if each)


def _card(pair: Pair, look: str, parts_at: int | None) -> Markup:
    step = "" if pair[1] is None else pair[1].step
    if parts_at is not None:
        return tag("div", tag("small", f"▼ step {parts_at}"), map(_token, pair), css=f"pair first {look}")
    if differs(pair):
        return tag("div", tag("small", f"≠ {step}"), map(_token, pair), css=f"pair {look}")
    return tag("div", tag("small", step), map(_token, pair), css="pair")


def _token(group: Group | None) -> Markup:
    if group is None:
        return tag("span", "∅")
    return tag("span", mark_spaces(group.text), tag("small", " ".join(map(str, group.tokens))))


def _strip(names: list[str], cards: list[Markup]) -> Markup:
    css = "pair names alone" if len(names) == 1 else "pair names"
    return tag(
        "div", tag("div", tag("small", "Step"), (tag("span", name) for name in names), css=css), cards, css="tokens"
    )


def _columns(side: str, group: Group | None) -> dict[str, object]:
    return {
        f"{side}_step": group and group.step,
        f"{side}_ids": group and " ".join(map(str, group.tokens)),
        f"{side}_text": group and group.text,
    }


def _results(segment: SegmentTraces) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for name, side in segment.sides.items():
        scores = dict(enumerate(side.trace.scores or ()))
        for at, sequence in enumerate(side.trace.sequences):
            text = spell(sequence, segment.pieces)
            rows.append({"Side": name.capitalize(), "Result": at, "Score": scores.get(at), "Text": text})
    return rows
