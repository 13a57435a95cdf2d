"""Adapts a case to a runtime with OpenAI's Whisper loop, which decodes whole clips at its own defaults."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from ..cases.options import check_generate
from ..families.base import Family
from ..plan import LONG_FORM_OPTIONS, Case
from ..schema import InForce, LongForm
from . import whisper_tokens as tokens
from .dialects import Adapting

# These runtimes have OpenAI's ids and sizes built in.
SMALLEST_VOCABULARY, SIZES = 51_864, {"max_source_positions": 1500, "max_target_positions": 448}
FALLBACK = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
TIMESTAMP_S, FIRST_TIME_WITHIN_S = 0.02, 1.0
MAPPED = ("do_sample", "temperature", "top_k", "suppress_tokens", "begin_suppress_tokens", "prompt_ids")

Reading = Callable[[Any], dict[str, Any]]  # from a setting's value to the options that it stands for


def as_option(name: str) -> Reading:
    return lambda value: {name: value}


def _positive(value: float) -> dict[str, Any]:
    """Validates a setting that must be positive and maps to no option."""
    if value <= 0:
        raise ValueError(value)
    return {}


class WhisperCall(Adapting):
    """Subclasses give the runtime's defaults, and translate between its words and transformers'.

    Only what the workload writes is passed to the runtime. Its defaults are listed here for the reference.
    """

    runtime: ClassVar[str]  # as `LongForm.loop` has it
    most_tokens: ClassVar[int] = 224  # in a window
    fixed_widths: ClassVar[bool] = True  # its files do not say how wide the feed-forward layers are
    first_time: ClassVar[str] = "max_initial_timestamp"  # the setting that caps the first timestamp
    also_mapped: ClassVar[tuple[str, ...]] = ()
    harmless: ClassVar[tuple[str, ...]] = ()  # settings that do not change the correct output
    moving: ClassVar[tuple[str, ...]] = ()  # settings that move the windows, and leave each of them replayable

    def __init__(self, case: Case, family: Family, settings: Mapping[str, Any]) -> None:
        super().__init__(case, self.runtime)
        self.family, self.settings = family, settings
        self.arguments: dict[str, Any] = {}  # the workload's options in the runtime's words
        self._read: dict[str, dict[str, Any]] = {}

    def defaults(self) -> dict[str, Any]:
        return {
            **{"language": None, "task": "transcribe", "return_timestamps": True, "condition_on_prev_tokens": True},
            **{"temperature": FALLBACK, "top_k": 0, "logprob_threshold": -1.0, "no_speech_threshold": 0.6},
            "begin_suppress_tokens": tokens.blank(self.family),
            "max_new_tokens": self.most_tokens,
        }

    def readings(self) -> dict[str, Reading]:
        """The settings that the reference can follow, each with its translation into options."""
        return {
            **{name: as_option(name) for name in ("language", "temperature")},
            self.first_time: _positive,
            "suppress_blank": lambda on: {"begin_suppress_tokens": tokens.blank(self.family) if on else []},
        }

    def translate(self) -> None:
        """Fills `arguments`, and states where the runtime differs by design."""

    def adapted(self) -> Case:
        self._refuse_what_cannot_be_planned()
        if not self.case.obstacle:
            self._read = self._read_settings()
            self._plan({name: value for options in self._read.values() for name, value in options.items()})
        if not self.case.obstacle:
            self._refuse_what_it_lacks()
            self._limit()
            self.translate()
            self._list_other_settings()
        if self.case.by_text and not self.case.obstacle:  # only the reference's text is needed
            self.change(num_beams=1, do_sample=False)
            self.change_rules(temperatures=[0.0] if self.rules.temperatures[0] else self.rules.temperatures)
        return replace(self.case, call=self.arguments)

    def is_written(self, *options: str) -> bool:
        return any(self.case.sources.get(option) == "workload" for option in options)

    def pass_on(self, **arguments: str) -> None:
        """For each argument="option", passes the option's value as that argument, if the workload sets the option."""
        self.arguments |= {own: self.case.generate[name] for own, name in arguments.items() if self.is_written(name)}

    @property
    def rules(self) -> LongForm:
        assert self.case.long_form
        return self.case.long_form

    def change_rules(self, **changes: Any) -> None:
        self.case = replace(self.case, long_form=self.rules.model_copy(update=changes))

    def also_suppress(self, banned: Collection[int]) -> None:
        every = sorted({*self.options.suppress_tokens, *banned})
        self.change(suppress_tokens=every)
        source = self.case.sources["suppress_tokens"]
        self.list_option("suppress_tokens", InForce(value=every, source=source))

    def list_setting(self, name: str, usual: Any) -> None:
        """Lists a setting in force that has no transformers option. `usual` is the runtime's default, if it has one."""
        written = name in self.settings
        entry = InForce(value=self.settings.get(name, usual), source="settings" if written else "runtime")
        self.list_option(name, None if entry.value is None else entry)

    def _refuse_what_cannot_be_planned(self) -> None:
        family, config, generate = self.family, self.family.checkpoint.config, self.case.generate
        if family.vocabulary < SMALLEST_VOCABULARY or not SIZES.items() <= config.items():
            self.refuse("this model", "it takes only OpenAI's vocabulary, window and context")
        elif self.fixed_widths and {config["encoder_ffn_dim"], config["decoder_ffn_dim"]} != {4 * config["d_model"]}:
            self.refuse("this model", "its feed-forward layers are always four times as wide as the model")
        elif not family.has_tokenizer:
            self.refuse("this model", "its bans are defined as text, and the checkpoint has no tokenizer")
        for name in ("num_return_sequences", "force_unique_generate_call"):
            if name in generate and name in self.case.in_force:
                self.refuse(name)

    def _read_settings(self) -> dict[str, dict[str, Any]]:
        """Maps each setting that can be interpreted to the options that it stands for."""
        read, readings = {}, self.readings()
        for name in (name for name in self.settings if name in readings):
            with suppress(TypeError, ValueError):
                if not check_generate(options := readings[name](self.settings[name]), name):
                    read[name] = options
        return read

    def _plan(self, told: dict[str, Any]) -> None:
        """Plans the case with timestamps, then removes them if unwanted, since these loops also run without."""
        defaults, case = self.defaults(), self.case
        asked = {key: value for key, value in case.generate.items() if self.is_written(key)} | told
        if "do_sample" in asked:  # which says that there is no fallback
            defaults["temperature"] = float(asked["do_sample"])
        temperature = (defaults | asked)["temperature"]
        if temperature[0] if isinstance(temperature, list) else temperature:
            defaults["num_beams"] = 1
        if "max_length" in asked:
            del defaults["max_new_tokens"]
        timed = (defaults | asked)["return_timestamps"]
        source = "settings" if "return_timestamps" in told else case.sources.get("return_timestamps", "runtime")
        self.keep_defaults(self.family, defaults, told | {"return_timestamps": True})
        self.case = replace(self.case, sources=self.case.sources | {"return_timestamps": source})
        if self.case.obstacle:
            return
        self.list_option("return_timestamps", InForce(value=True, source=source) if timed else None)
        latest_s = self.settings[self.first_time] if self.first_time in self._read else FIRST_TIME_WITHIN_S
        self.change_rules(
            loop=self.runtime,
            timestamps=timed,
            prev_sot_token_id=tokens.earlier_text(self.family),
            max_initial_timestamp_index=round(latest_s / TIMESTAMP_S),
        )
        self.change(dialect=replace(self.options.searches, own_defaults=True))
        if not timed:
            no_times = self.rules.first_timestamp - 1
            starts = {id: replace(own, prompt=[*own.prompt, no_times]) for id, own in self.case.starts.items()}
            self.case = replace(self.case, starts=starts)

    def _refuse_what_it_lacks(self) -> None:
        case, family = self.case, self.family
        self.take_only([*MAPPED, *self.also_mapped, *LONG_FORM_OPTIONS])
        if case.options.eos_token_id != [tokens.end(family)]:
            self.refuse("eos_token_id", "it ends on <|endoftext|> alone")
        if set(case.options.begin_suppress_tokens) not in (set(), set(tokens.blank(family))):
            self.refuse("begin_suppress_tokens", "it bans a space and EOS at the start, or nothing")
        earlier = [family.prompt_options(each.prompt).get("prompt_ids") for each in case.starts.values()]
        opening, most = tokens.earlier_text(family), family.context // 2
        if any(ids[0] != opening or not 1 < len(ids) <= most for ids in filter(None, earlier)):
            self.refuse("these prompt_ids", f"it takes up to {most - 1} tokens after <|startofprev|>")
        if self.samples and case.options.top_k:
            self.refuse("top_k", "it draws from all tokens")

    def _limit(self) -> None:
        """Sets one max_new_tokens for all windows. The room that earlier text leaves is worked out for each."""
        most = self.case.generate.get("max_new_tokens")
        if most is None:
            most = min(start.options.max_new_tokens for start in self.case.starts.values())
        self.change(max_new_tokens=most)
        self.case = replace(self.case, lengths={})

    def keep_to_the_cap(self) -> None:
        """Lowers max_new_tokens to the runtime's cap, for a runtime where no argument raises that."""
        if self.options.max_new_tokens > self.most_tokens:
            self.change(max_new_tokens=self.most_tokens)
            self.list_option("max_length", None)
            self.list_option("max_new_tokens", InForce(value=self.most_tokens, source="runtime"))

    def _list_other_settings(self) -> None:
        """Lists the remaining settings. Unless false, each moves the windows or leaves only the text to be judged."""
        known = (*self._read, *self.harmless)
        others = {name: value for name, value in self.settings.items() if name not in known}
        for name, value in others.items():
            self.list_option(name, InForce(value=value, source="settings"))
        acting = [name for name, value in others.items() if value is not False]
        if unreplayable := [name for name in acting if name not in self.moving]:
            self.judge_by_text(f"the reference cannot reproduce {', '.join(unreplayable)}")
        elif acting:
            self.change_rules(moved_by=f"the windows are moved by {', '.join(acting)}")


class OpenAiCall(WhisperCall):
    """What openai-whisper and faster-whisper share."""

    moving = ("word_timestamps", "hallucination_silence_threshold", "prepend_punctuations", "append_punctuations")

    def defaults(self) -> dict[str, Any]:
        banned = tokens.not_speech(self.family)
        return super().defaults() | {"compression_ratio_threshold": 2.4, "suppress_tokens": banned}

    def readings(self) -> dict[str, Reading]:
        return super().readings() | {
            **{name: as_option(name) for name in ("task", "compression_ratio_threshold", "no_speech_threshold")},
            "beam_size": as_option("num_beams"),
            "length_penalty": as_option("length_penalty"),
            "condition_on_previous_text": as_option("condition_on_prev_tokens"),
            "without_timestamps": lambda on: {"return_timestamps": not on},
            "initial_prompt": lambda text: {"prompt_ids": tokens.prompt(self.family, text)},
            "suppress_tokens": self._banned,
        }

    def translate(self) -> None:
        rules, options = self.rules, self.options
        self.pass_on(
            task="task",
            suppress_tokens="suppress_tokens",
            condition_on_previous_text="condition_on_prev_tokens",
            compression_ratio_threshold="compression_ratio_threshold",
            no_speech_threshold="no_speech_threshold",
        )
        if self.is_written("temperature", "do_sample"):
            self.arguments["temperature"] = rules.temperatures
        if self.is_written("return_timestamps"):
            self.arguments["without_timestamps"] = not rules.timestamps
        if self.is_written("begin_suppress_tokens"):
            self.arguments["suppress_blank"] = bool(options.begin_suppress_tokens)
        if options.suppress_tokens:
            self.also_suppress(tokens.control(self.family))
        if options.num_beams > 1:
            self.fix_option("early_stopping", True, "stops once num_beams results have ended")
            self.search(
                "takes the softmax after its bans, and leaves EOS out of a beam's length",
                normalises_last=True,
                length_omits_eos=True,
            )

    def _banned(self, written: str | list[int]) -> dict[str, Any]:
        """Translates the setting suppress_tokens, in which −1 stands for the non-speech tokens."""
        ids = [int(each) for each in (filter(None, written.split(",")) if isinstance(written, str) else written)]
        return {"suppress_tokens": sorted({*ids, *(tokens.not_speech(self.family) if -1 in ids else ())} - {-1})}
