"""The plain call takes precedence. A watched decode is kept, for its steps, only if it gave the same output."""

from ..schema import Trace
from ..schema.paths import same_tokens
from .probing import Decodes, Probing


def overrule(probing: Probing) -> None:
    """Moves each watched decode that differs from its plain call from `traced` to `set-aside`.

    The difference may come from earlier calls and not from watching, and users would then meet it too. So both calls
    are made once more. If they now agree, the first watched decode is judged as one more plain call.
    """
    for decodes in _differing(probing):
        if _fell_back(decodes["traced"][0]) and not decodes["untraced"][0].error:
            del decodes["traced"]  # a fallback draws its tokens, so another text says nothing about watching
    differing = _differing(probing)
    if not differing:
        return
    first = [decodes.pop("traced")[0] for decodes in differing]
    again = _watched_again(probing) if not any(each["untraced"][0].error for each in differing) else {}
    for decodes, watched in zip(differing, first, strict=True):
        second = again.get(id(decodes))
        if second and _agree(probing, second, decodes["untraced"][0]):
            decodes["traced"] = [second]
            decodes["untraced"].append(watched)
        else:
            decodes["set-aside"] = [watched]
            # That a library ran several loops shows only under watch, and may be why the two differ.
            decodes["untraced"][0] = decodes["untraced"][0].model_copy(update={"restarted": watched.restarted})


def _differing(probing: Probing) -> list[Decodes]:
    both = (each for each in probing.decodes if "traced" in each and "untraced" in each)
    return [each for each in both if not _agree(probing, each["traced"][0], each["untraced"][0])]


def _agree(probing: Probing, watched: Trace, plain: Trace) -> bool:
    if watched.error or plain.error:
        return bool(watched.error and plain.error)
    omits_eos = probing.inputs.family.plain_call_omits_eos
    return probing.sampled or same_tokens(plain, watched, probing.batch[0].options, omits_eos)


def _fell_back(watched: Trace) -> bool:
    return any(window.temperature for window in watched.windows)


def _watched_again(probing: Probing) -> dict[int, Trace]:
    """Repeats the plain and watched calls. Returns the traces by `id` of each segment's decodes; empty on failure."""
    if probing.lost_worker or not probing.call_plainly("untraced"):
        return {}
    traces, _ = probing.trace(probing.inputs.request(probing.batch))
    if probing.lost_worker:  # watching lost the worker, which the plain calls never did
        probing.unwatchable.append(traces[0].error or "")
        probing.lost_worker = False
    return dict(zip(map(id, probing.decodes), traces, strict=False))
