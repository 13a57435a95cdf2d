"""The reference's side of a cell: its decodes and replays, the twin's noise, the checkpoint's figures, and rivals."""

from collections.abc import Sequence

from ..schema import Conditions
from ..schema.evidence import judged_probe
from .contesting import Contest
from .probing import Decoded, Decodes
from .reference import Reference
from .replaying import hold_to_reference
from .twin import Yardstick


class Comparing:
    """Runs the reference on one cell's outputs, wherever they were made."""

    def __init__(self, reference: Reference, yardstick: Yardstick, names_causes: bool = True) -> None:
        self._reference, self.yardstick, self._names_causes = reference, yardstick, names_causes
        self._contest = Contest(reference)

    @property
    def conditions(self) -> Conditions:
        return self.yardstick.conditions

    @property
    def has_strays(self) -> bool:
        """Whether some output differs from the reference's, so that a rival may fit it."""
        return self._contest.strays > 0

    def hold(self, batches: Sequence[Decoded]) -> None:
        """Adds the reference's decodes and replays. With a twin, adds the checkpoint's too, to show rounding's cost."""
        if self._reference.twin:  # most items then stray from the twin or the checkpoint, and need their decodes
            self._reference.expect_to_trace(batches[0].inputs, [each for own in batches for each in own.batch])
        hold_to_reference(self._reference, batches)
        self.yardstick.measure(batches)
        if self._reference.twin:
            self._hold_to_checkpoint([each for each in batches if not (each.sampled or each.batch[0].sibling)])

    def contest(self, batches: Sequence[Decoded], failing: Sequence[Decoded]) -> list[Decoded]:
        """Tries the rivals. Returns the batches that gained decodes, and so must be stored again."""
        if not (self._reference.twin or (failing and self._names_causes)):
            return []
        if failing and self._reference.twin:
            self.yardstick.watch_ranges_of(failing[0])
        return self._contest.enter(batches, failing if self._names_causes else [], self.conditions)

    def _hold_to_checkpoint(self, batches: list[Decoded]) -> None:
        new = [each for each in batches if "checkpoint" not in each.decodes[0]]
        judged: list[list[Decodes]] = [
            [{(probe := judged_probe(own)): own[probe][:1]} for own in each.decodes] for each in new
        ]
        apart = [Decoded(each.inputs, each.batch, own) for each, own in zip(new, judged, strict=True)]
        with self._reference.as_checkpoint():
            hold_to_reference(self._reference, apart)
        for batch, own in zip(new, judged, strict=True):
            for decodes, found in zip(batch.decodes, own, strict=True):
                decodes["checkpoint"] = found["reference"]
                decodes |= {"checkpoint-replayed": found["replayed"]} if "replayed" in found else {}
