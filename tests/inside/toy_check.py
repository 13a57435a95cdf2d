"""A whole check in one module."""

from decodebench.judge.base import CHECKS, Check, Kind, Outcome

UNLUCKY = Kind("unlucky", meaning="A prompt ends in 13", cause="Superstition.", fix="Choose another.")


@CHECKS.register
class Luck(Check):
    name = "luck"
    kinds = (UNLUCKY,)

    def judge(self, evidence):
        if evidence.prompt[-1] != 13:
            return Outcome([])
        return Outcome([UNLUCKY.finding(message=f"seen in {len(evidence.decodes['untraced'])} plain calls")])
