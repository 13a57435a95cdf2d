"""The faults that are planted, and the sound loops. Some sizes are ones that no rival has, as they would be in life."""

from dataclasses import dataclass, field, replace
from typing import Any

MODELS = {
    "gpt2": "distilbert/distilgpt2",
    "whisper": "openai/whisper-tiny",
}
PRECISIONS = ("fp32", "bf16", "int8", "q4_0")
FULL_STOP, COMMA, NEWLINE = 13, 11, 198  # GPT-2's

PROMPTS = [
    "The committee met on Tuesday and decided that the old bridge over the river should be closed to lorries, because",
    "To make the dough, mix the flour with the salt and the yeast, and then add the water a little at a time until",
    "She opened the letter and read it twice. The letter was from her brother, and her brother wrote that",
    "In 1911 the expedition reached the coast, where the men built a hut and waited for the ship. The ship",
    "The function returns an error when the file is missing, and it returns an empty list when the file",
    "Shares fell sharply after the company said that sales in Europe had slowed and that the company would",
    "My favourite thing about winter is the quiet that comes after the first snow, when the whole town",
    "The patient was admitted with a fever and a cough. On the second day the fever fell, and the patient",
    "He scored twice in the second half, and after the match the coach told reporters that he",
    "Dear Ms Okafor, thank you for your letter of 3 May about the roof. I am sorry to hear that the roof",
    "The river rises in the hills to the north of the city and flows south through farmland, before it",
    "If the battery does not charge, check the cable first. If the cable is sound and the battery still",
    "Once there was a fox who lived at the edge of a village, and every night the fox went down to",
    "The court ruled that the city had acted within the law, but the judge added that the city",
    "Tomorrow will be cloudy, with rain in the west by noon and a cold wind from the sea. In the east",
    "Researchers found that bees can learn to count small numbers of shapes, and that the bees",
    "The orchestra played the slow movement twice, and when the last note had died away the conductor",
    "Before you paint the wall, fill the cracks and sand them smooth. Once the wall is dry you can",
    "The train to the airport leaves every twenty minutes, but on Sundays and holidays the service",
    "A spokesman for the union said that the strike would go ahead unless the employers agreed to",
    "The telescope was built on a mountain in Chile, where the air is so dry and still that",
    "When I was a child we spent every summer at my grandmother's farm, and I remember that",
    "The new phone has a larger screen and a better camera, although many buyers will find that",
    "Farmers in the south have lost a third of their crop to the drought, and prices are expected to",
    "The castle was besieged for eleven months, and it fell only when the defenders ran out of",
    "To reset your password, open the settings page and follow the link. You will then be asked to",
    "The museum has bought a painting that was thought to be lost, and it plans to show it",
    "Police closed the motorway for six hours after a lorry overturned, and drivers were told to",
    "Most spiders are harmless to people, and the few that are not will usually bite only when",
    "The novel follows two sisters who leave their home town after the war, one of them for",
    "Our team has tested the library on three platforms, and the results suggest that it is",
    "The mayor promised to build a thousand new homes, but four years later the city has",
]

GREEDY: dict[str, Any] = {"do_sample": False, "max_new_tokens": 40}
PENALISED = GREEDY | {"repetition_penalty": 1.15}
BEAMS = {"do_sample": False, "max_new_tokens": 18, "num_beams": 4}
ENDING_BEAMS = BEAMS | {"eos_token_id": [FULL_STOP], "length_penalty": 2.0}
SAMPLED = {"do_sample": True, "max_new_tokens": 20, "temperature": 0.7, "top_k": 20}
STOPPING = GREEDY | {"eos_token_id": [COMMA, FULL_STOP]}
SPEECH = {"do_sample": False, "max_new_tokens": 60, "return_timestamps": False}
SPEECH_BEAMS = SPEECH | {"num_beams": 4}


@dataclass(frozen=True)
class Loop:
    name: str
    model: str
    declared: dict[str, Any]
    area: str = "sound"
    options: dict[str, Any] = field(default_factory=dict)  # that it really decodes with
    slip: tuple[str, float] = ("", 0)  # as scripts/faults/loops.py names them
    # A finding names its cause if it has one of these as its rival, its kind, or a phrase of its cause or message.
    causes: tuple[str, ...] = ()
    first: int = 0  # of the prompts or clips


def _faults(model: str, area: str, declared: dict[str, Any], *rows: tuple[str, Any, str]) -> list[Loop]:
    """A row has a name, its options or its slip, and its causes with | between them."""
    found = []
    for name, how, causes in rows:
        fault = Loop(name, model, declared, area, causes=tuple(causes.split("|")))
        found.append(replace(fault, options=how) if isinstance(how, dict) else replace(fault, slip=how))
    return found


ANY_PENALTY = "penalty|recent-penalty"
WARM = {"do_sample": True, "temperature": 0.6}
FAULTS = [
    *_faults(
        "gpt2", "penalties", GREEDY,
        ("a penalty of 1.03 left on", {"repetition_penalty": 1.03}, ANY_PENALTY),
        ("a penalty of 1.1 left on", {"repetition_penalty": 1.1}, ANY_PENALTY),
        ("a frequency penalty of 0.3", ("frequency", 0.3), "frequency-penalty"),
        ("no_repeat_ngram_size = 3 left on", {"no_repeat_ngram_size": 3}, "ngram-ban"),
    ),
    *_faults(
        "gpt2", "penalties", PENALISED,
        ("the penalty is dropped", {"repetition_penalty": 1.0}, "no-penalty"),
        ("the penalty misses the prompt", {"dialect": {"penalties_skip_prompt": True}}, "penalty-misses-prompt"),
        ("the penalty is applied twice", {"repetition_penalty": 1.15**2}, ANY_PENALTY),
        ("the penalty divides negative logits", ("penalty-sign", 1.15), "penalty-sign"),
    ),
    *_faults(
        "gpt2", "search", BEAMS,
        ("1 beam for 4", {"num_beams": 1}, "num_beams"),
        ("2 beams for 4", {"num_beams": 2}, "num_beams"),
        ("the runner-up is returned", ("runner-up", 1), "runner-up"),
    ),
    *_faults("gpt2", "search", ENDING_BEAMS, ("length_penalty is dropped", {"length_penalty": 0.0}, "length_penalty")),
    *_faults("gpt2", "search", GREEDY, ("4 beams for greedy", {"num_beams": 4}, "num_beams")),
    *_faults("gpt2", "sampling", GREEDY, ("sampled at 0.6 for greedy", WARM, "sampled")),
    *_faults(
        "gpt2", "sampling", SAMPLED,
        ("the temperature is dropped", {"temperature": 1.0}, "temperature"),
        ("top_k is dropped", {"top_k": 0}, "top-k, top-p or another cut"),
        ("top_p = 0.8 left on", {"top_p": 0.8}, "top-p"),
    ),
    *_faults("gpt2", "cache", BEAMS, ("the cache does not follow the beams", ("not-reordered", 0), "follow the beams")),
    *_faults(
        "gpt2", "cache", GREEDY,
        ("a window of 32", ("window", 32), "window"),
        ("the cache is full at 32", ("full", 32), "cache-full"),
        ("the cache never grows", ("full", 0), "cache-stuck"),
    ),
    *_faults(
        "gpt2", "positions", GREEDY,
        ("new positions are 1 too high", ("shift", 1), "positions-shifted"),
        ("new positions start at 0", ("restart", 0), "positions-restart"),
        ("positions count the padding", ("count-padding", 0), "positions-padded"),
    ),
    *_faults(
        "gpt2", "stops", STOPPING,
        ("a stop token is banned", {"eos_token_id": [COMMA], "suppress_tokens": [FULL_STOP]}, "never-stops"),
        ("the first stop token is returned", ("first-stop", 0), "another stop token"),
    ),
    *_faults(
        "gpt2", "stops", GREEDY,
        ("it stops at a line break", ("stop-at", NEWLINE), "cut short"),
        ("a limit of 32 tokens", {"max_new_tokens": 32}, "cut short"),
    ),
    *_faults(
        "gpt2", "prompt", GREEDY,
        ("BOS is added", ("token-before", 50256), "token-before"),
        ("the prompt is cut to 16 tokens", ("prompt-cut", 16), "prompt-cut"),
    ),
    *_faults("whisper", "penalties", SPEECH, ("a penalty of 1.2 left on", {"repetition_penalty": 1.2}, ANY_PENALTY)),
    *_faults("whisper", "search", SPEECH, ("5 beams for greedy", {"num_beams": 5}, "num_beams")),
    *_faults("whisper", "search", SPEECH_BEAMS, ("1 beam for 4", {"num_beams": 1}, "num_beams")),
    *_faults("whisper", "sampling", SPEECH, ("sampled at 0.6 for greedy", WARM, "sampled")),
    *_faults("whisper", "cache", SPEECH, ("a window of 16", ("window", 16), "window")),
    *_faults("whisper", "positions", SPEECH, ("new positions are 1 too high", ("shift", 1), "positions-shifted")),
    *_faults("whisper", "stops", SPEECH, ("a limit of 20 tokens", {"max_new_tokens": 20}, "cut short")),
    *_faults("whisper", "prompt", SPEECH, ("the task is translate", ("translate", 0), "other-task")),
]  # fmt: skip

SOUND = [
    *(
        Loop(f"{name}, from prompt {first}", "gpt2", declared, first=first)
        for name, declared in {"greedy": GREEDY, "penalised": PENALISED, "stopping": STOPPING}.items()
        for first in (0, 8)
    ),
    Loop("beams", "gpt2", BEAMS),
    Loop("beams that end", "gpt2", ENDING_BEAMS),
    Loop("sampled", "gpt2", SAMPLED),
    Loop("greedy", "whisper", SPEECH),
    Loop("beams", "whisper", SPEECH_BEAMS),
]
