"""N-best lists that contain duplicates."""

from ...schema.paths import through_eos
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

BEAM_DUPLICATES = Kind(
    "beam-duplicates",
    meaning="N-best results are copies",
    cause="The n-best list repeats one beam instead of holding the runners-up.",
    fix="Take the n best from a single search; for Whisper, call GenerationMixin.generate with the forced prefix.",
    stands_alone=True,
    sways_beams=True,
)


@CHECKS.register
class DistinctBeams(Check):
    """The n best results differ."""

    name, rank = "distinct-beams", 70
    kinds = (BEAM_DUPLICATES,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.num_beams == 1 or options.num_return_sequences == 1 or options.do_sample:
            return None
        seen: dict[object, int] = {}
        for beam, sequence in enumerate(trace.sequences):
            # Beams that differ in their EOS id alone can come back alike, and then only their scores tell them apart.
            hidden = any(map(evidence.may_be_any_stop, through_eos(sequence, options)[-1:]))
            score = trace.scores[beam] if trace.scores and beam < len(trace.scores) else beam
            key = (tuple(through_eos(sequence, options)), score if hidden else None)
            if key in seen:
                distinct = len({tuple(each) for each in trace.sequences})
                message = (
                    f"result {beam} is a copy of result {seen[key]}: {distinct} of {len(trace.sequences)} are distinct"
                )
                return Outcome([BEAM_DUPLICATES.finding(beam=beam, evidence={"scores": trace.scores}, message=message)])
            seen[key] = beam
        return Outcome([], bool(trace.sequences))
