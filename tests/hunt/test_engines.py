"""Hunts on the engines: their settings, and the scripts that show a fault without decodebench."""

from dataclasses import replace

import pytest

from decodebench.hunt.catches import catches_of
from decodebench.hunt.crew import Crew
from decodebench.hunt.grounds import grounds_of, plan_hunt
from decodebench.hunt.groups import Group
from decodebench.hunt.small_models import small_suite
from decodebench.hunt.symptoms import symptoms_of
from decodebench.hunt.trials import Trial

pytestmark = pytest.mark.runtimes


def hunted(target, folder, settings, inputs, options):
    """The faults of one trial, on a target that has these settings."""
    suite = small_suite()
    plan, _ = plan_hunt(suite, [target], [], small=True)
    own = plan.targets[target]
    plan = replace(plan, targets={target: replace(own, keys=own.keys | {"settings": settings})})
    ground = grounds_of(suite, plan)[-1]

    def job(hand):
        result = hand.attempt(Trial(ground, inputs, ground.greedy | options), target)
        assert result.cell.status in ("pass", "fail"), result.cell.reason
        groups = [Group(symptom, result) for symptom in symptoms_of(result)]
        return [each.fault for each in catches_of(groups, plan, hand)] if groups else []

    with Crew(plan, folder, 1) as crew:
        return next(crew.each([job]))


def test_a_wrong_flag_of_llama_cpp_gets_a_script_that_shows_it(tmp_path):
    faults = hunted("llama-cpp", tmp_path, {"rope-freq-base": 10}, [[5, 9, 11, 7, 20, 4]], {"max_new_tokens": 16})
    assert faults and not [each.finding.message for each in faults if not each.script_shows_it]


def test_onnxruntime_genais_beams_run_dry_on_two_eos_ids_without_decodebench_too(tmp_path):
    options = {"num_beams": 2, "eos_token_id": [5, 22], "min_length": 14, "max_new_tokens": 8}
    (fault,) = hunted("onnxruntime-genai", tmp_path, {}, [[19, 14, 31, 8, 30, 5, 21, 19]], options)
    assert (fault.finding.step, fault.script_shows_it) == (7, True)


def test_another_pad_id_than_the_folders_is_no_fault(tmp_path):
    options = {"max_new_tokens": 10, "pad_token_id": 5, "eos_token_id": [7, 9, 23]}
    assert hunted("onnxruntime-genai", tmp_path, {}, [[5, 9, 11], [7, 8, 4], [12, 3, 30]], options) == []
