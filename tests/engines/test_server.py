"""The backend `server`, on llama-server and `transformers serve`, and behind a proxy that spoils replies."""

import gzip
import itertools
import json
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from backends.serving.process import ServerProcess
from backends.serving.replies import Reply
from decodebench import environments
from decodebench.environments.requirements import parse
from decodebench.errors import UsageError
from tests.engines.proxy import Refusal, proxy
from tests.engines.suites import CHATS, MORE_CHATS, cell_of, told
from tests.judge.planting import roots

PASS = ("pass", None, [])
LLAMA = {"precision": "fp16", "sampler": "llama.cpp"}
ADDRESS = ["--host", "{host}", "--port", "{port}"]
KEY = "sk-only-for-this-test"


@contextmanager
def running(llama_server, gguf):
    def command(port):
        return [llama_server, "-m", str(gguf), "-t", "1", "--host", "127.0.0.1", "--port", str(port)]

    before, server = set(psutil.Process().children()), ServerProcess(command, ".")
    (process,) = set(psutil.Process().children()) - before
    url = f"http://127.0.0.1:{server.port}/v1"
    try:
        server.wait_until(lambda: answers(url))
        yield url, process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def answers(url):
    try:
        return bool(urllib.request.urlopen(f"{url}/health"))
    except OSError:
        return False


@pytest.fixture(scope="module")
def upstream(llama_server, gguf):
    with running(llama_server, gguf) as (url, _):
        yield url


def through(project, upstream, spoil, *arguments, **keys):
    with proxy(upstream, spoil) as url:
        return cell_of(project, "server", *arguments, url=url, **LLAMA, **keys)


def choices(chunks):
    return [choice for chunk in chunks for choice in chunk["choices"]]


def only_text(body, chunks, headers):
    for choice in choices(chunks):
        choice.pop("logprobs", None)
    return chunks


def test_a_command_is_started_and_stopped_with_eight_requests_in_flight(project, llama_server, gguf):
    command = [llama_server, "-m", "{artifact}", "-t", "1", "--parallel", "8", *ADDRESS]
    keys = {"command": command, "artifact": str(gguf), "samples": 1, **LLAMA}
    cell = cell_of(project, "server", prompts=MORE_CHATS, workload="concurrency = 8", **keys)
    assert told(cell) == PASS and cell.checks["scores"] == cell.checks["weights"] == "passed"
    assert cell.identity is cell.reuse_key is None and cell.latency.gap
    lines = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    assert not any(line[:7] == [llama_server, "-m", str(gguf), "-t", "1", "--parallel", "8"] for line in lines)
    assert "cannot be hashed" in project.command("signoff", "--json").stdout


@pytest.fixture(scope="module")
def transformers_serve(workers):
    extra = parse(["accelerate", "fastapi", "librosa", "openai", "python-multipart", "requests", "rich", "uvicorn"])
    python = environments.ensure("torch", extra=extra).command[0]
    return [str(Path(python).with_name("transformers")), "serve", "{model}", *ADDRESS]


@pytest.mark.slow
def test_a_server_that_gives_only_text_passes(project, transformers_serve):
    cell = cell_of(project, "server", command=transformers_serve)
    assert told(cell) == PASS and (cell.checks["prompt"], cell.checks["scores"]) == ("passed", "unobservable")


@pytest.mark.slow
def test_a_transcription_is_judged_by_its_text(project, transformers_serve, speech):
    command = [word for word in transformers_serve if word != "{model}"]
    clip = speech / "en_ljspeech_LJ002-0035.wav"
    text = (
        f'targets.t = {{ backend = "server", command = {json.dumps(command)}, model_name = "openai/whisper-tiny" }}\n'
    )
    text += f'timing.samples = 0\n[workloads.w]\nmodel = "m"\ninputs = "{clip}"\n'
    text += '[models.m]\nsource = "openai/whisper-tiny"\n'
    cell = project.run(text)["w", "t"]
    assert told(cell) == PASS and cell.checks["transcript"] == "passed"


def test_text_and_prompts_of_ids_pass_without_any_ids_in_the_reply(shared_project, upstream):
    assert told(through(shared_project, upstream, only_text, prompts=["the cat", [5, 6, 7]])) == PASS


def cut_stream(body, chunks, headers):
    return chunks[:4] if body.get("stream") else chunks


def empty(body, chunks, headers):
    for choice in choices(only_text(body, chunks, headers)):
        choice.get("message", choice.get("delta"))["content"] = ""
    return chunks


def lost_piece(body, chunks, headers):
    if body.get("stream"):
        choices(chunks)[3]["delta"]["content"] = ""
    return chunks


def shorter_prompt(body, chunks, headers):
    chunks[-1]["usage"]["prompt_tokens"] -= 3
    return chunks


def wrong_second_turn(body, chunks, headers):
    if len(body["messages"]) > 1:
        choices(only_text(body, chunks, headers))[0]["message"]["content"] = "z" * 12
    return chunks


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (cut_stream, "token-mismatch"),
        (empty, "token-mismatch"),
        (lost_piece, "text-mismatch"),
        (shorter_prompt, "prompt-mismatch"),
        (wrong_second_turn, "token-mismatch"),
    ],
)
def test_a_spoiled_reply_is_a_finding(shared_project, upstream, spoil, kind):
    assert roots(through(shared_project, upstream, spoil, prompts=CHATS[:2])) == {kind}


@pytest.mark.parametrize(("every", "status"), [(3, "pass"), (1, "error")])
def test_a_full_server_is_asked_again_within_a_bound(shared_project, upstream, every, status):
    calls = itertools.count()

    def full(body, chunks, headers):
        if next(calls) % every == 0:
            raise Refusal(429, "later", {"Retry-After": "0"})
        return chunks

    cell = through(shared_project, upstream, full, prompts=CHATS[:1])
    assert (cell.status, cell.findings) == (status, []) and next(calls) < 20


def test_a_server_that_is_killed_midway_is_an_error(shared_project, llama_server, gguf):
    with running(llama_server, gguf) as (url, process):
        calls = itertools.count()

        def killing(body, chunks, headers):
            if next(calls) < 3 or not body.get("stream"):
                return chunks
            process.kill()
            process.wait()
            return chunks[:4]

        cell = through(shared_project, url, killing)
    assert (cell.status, cell.findings) == ("error", [])


def test_fields_that_a_server_refuses_are_left_out(shared_project, upstream):
    def strict(body, chunks, headers):
        if "return_token_ids" in body:
            raise Refusal(400, "unknown field")
        return chunks

    assert told(through(shared_project, upstream, strict, prompts=CHATS[:1])) == PASS


def test_a_key_reaches_the_server_and_nothing_else(project, upstream, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    seen = []

    def echoing(body, chunks, headers):
        seen.append(headers["Authorization"])
        raise Refusal(401, f"{headers['Authorization']} is not known")

    cells = [through(project, upstream, echoing, **keys) for keys in ({"api_key_variable": "MY_KEY"}, {})]
    assert [each.status for each in cells] == ["error"] * 2 and seen == [f"Bearer {KEY}", "Bearer none"]
    files = [each for each in project.store.folder.rglob("*") if each.is_file()]
    contents = [gzip.decompress(each.read_bytes()) if each.suffix == ".gz" else each.read_bytes() for each in files]
    assert files and not any(KEY.encode() in each for each in contents)


def test_no_other_address_is_called(project, upstream, monkeypatch):
    reached = []
    with proxy(upstream, lambda body, chunks, headers: reached.append(body) or chunks) as other:

        def redirecting(body, chunks, headers):
            raise Refusal(307, "", {"Location": f"{other}/chat/completions"})

        assert through(project, upstream, redirecting).status == "error"
    assert reached == []


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"url": f"http://ada:{KEY}@127.0.0.1/v1"},
        {"command": ["serve"]},
        {"url": "http://127.0.0.1/v1", "api_key_variable": KEY},
    ],
)
def test_keys_that_cannot_work_or_would_store_a_secret_are_refused(project, keys):
    with pytest.raises(UsageError) as refusal:
        cell_of(project, "server", **keys)
    assert KEY not in str(refusal.value)


def test_a_command_that_listens_beyond_loopback_is_stopped(project):
    idle = "import socket, sys, time; held = socket.create_server(('', int(sys.argv[1]))); time.sleep(600)"
    cell = cell_of(project, "server", command=[sys.executable, "-c", idle, "{port}"])
    assert (cell.status, cell.findings) == ("skipped", [])


def test_a_command_that_ends_is_an_error(project):
    cell = cell_of(project, "server", command=[sys.executable, "-c", "raise SystemExit(4)", "{port}"])
    assert (cell.status, cell.findings) == ("error", [])


@pytest.mark.parametrize(
    ("choice", "tokens", "rows"),
    [
        ({"token_ids": [7, 8]}, [7, 8], None),
        (
            {
                "logprobs": {
                    "tokens": ["token_id:7", "token_id:8"],
                    "top_logprobs": [{"token_id:7": -1}, {"token_id:8": -2}],
                }
            },
            [7, 8],
            [[(7, -1)], [(8, -2)]],
        ),
        ({"logprobs": {"content": [{"id": 7, "token": "é"}]}}, None, None),
        ({"logprobs": {"content": [{"token": "a"}, {"token": "b"}]}}, None, None),
    ],
    ids=["vLLM's ids", "its log-probabilities", "one left out", "OpenAI's"],
)
def test_ids_are_taken_only_where_all_are_given(choice, tokens, rows):
    reply = Reply()
    reply.add({"choices": [{"text": "é", "finish_reason": "stop", **choice}], "usage": {"completion_tokens": 2}})
    assert (reply.tokens, reply.rows) == (tokens, rows)
