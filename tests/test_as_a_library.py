"""decodebench in a team's environment and process: it needs few packages, and leaves the process as it was."""

import json
import sys

import pytest

from decodebench import environments
from decodebench.support import processes
from tests.checkpoints import variant

OPTIONAL = ("streamlit", "asv", "av", "uv", "rattler")
PROGRAM = f"""
import json, logging, os, signal, sys, warnings

def state():
    loggers = [logging.root, logging.getLogger("transformers")]
    # A package may set a filter for warnings of its own.
    filters = [each for each in warnings.filters if each[2].__module__ == "builtins" and not (each[1] or each[3])]
    logs = [(each.level, each.handlers, each.filters, each.propagate) for each in loggers]
    return repr([dict(os.environ), os.getcwd(), logs, filters, list(map(signal.getsignal, (2, 15)))])

sys.modules.update(dict.fromkeys({OPTIONAL}))
sys.path.append("site")
before = state()
import decodebench

(cell,) = decodebench.run(targets=["torch-cpu"], python=sys.argv[1]).cells
from decodebench.judge import normalisers

normalisers.whisper("Two words", english=True)
print(json.dumps([cell.status, state() == before, sorted(sys.modules.keys() & {{"transformers", "torch"}})]))
"""
HELP = f"""
import sys
sys.modules.update(dict.fromkeys({OPTIONAL}))
from decodebench import __main__
"""


def test_the_command_starts_without_the_packages_that_only_some_commands_use():
    assert processes.run([sys.executable, "-c", HELP, "--help"]).returncode == 0


@pytest.mark.runtimes
def test_a_run_on_prompts_needs_none_of_them_imports_no_torch_and_changes_nothing(project):
    """The torch here only leaves a mark. Workers do not find it, since it is not on PYTHONPATH."""
    mark = project.folder / "torch was imported"
    for name, text in {
        "torch/__init__.py": f"open({str(mark)!r}, 'w')",
        "torch-2.9.0.dist-info/METADATA": "Name: torch\nVersion: 2.9.0\n",
    }.items():
        (project.folder / "site" / name).parent.mkdir(parents=True)
        (project.folder / "site" / name).write_text(text)
    model = variant(project, "opt", "chat")
    (project.folder / "chat/chat_template.jinja").write_text("{{ messages[0].content }}")
    project.write(f"""{model}
        [workloads.w]
        model = "chat"
        prompts = ["Hi", {{ messages = [{{ role = "user", content = "Hi" }}] }}]
        generate.max_new_tokens = 2""")
    done = processes.run([sys.executable, "-c", PROGRAM, environments.ensure("torch").command[0]], cwd=project.folder)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["pass", True, []]
    assert not mark.exists()
