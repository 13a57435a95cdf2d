"""The manual's links lead somewhere, and its tutorial and how-tos run as written, from a wheel."""

import os
import re
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from decodebench.support import cache, processes

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("docs/how-to/*.md")]
AUTHOR = {f"GIT_{role}_{key}": "test@localhost" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), (name, anchor)


def script_of(page):
    """Its `sh` blocks, each command with the exit code that its comment gives, and its titled blocks as files."""
    lines = []
    for block in (each for each in MarkdownIt().parse((ROOT / "docs" / page).read_text()) if each.type == "fence"):
        if title := re.search(r'title="(.*)"', block.info):
            lines.append(f"cat > {title[1]} <<'END'\n{block.content}END")
        for command in block.content.splitlines() if block.info == "sh" else ():
            code = re.search(r"# exits with (\d)", command)
            lines += [command, f"[ $? = {code[1] if code else 0} ] || exit 1"]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `bin` folder of a fresh environment that has only the wheel."""
    folder, uv = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "uv"]

    def run(*words):
        done = processes.run([*uv, *map(str, words)], cwd=ROOT)
        assert done.returncode == 0, done.stderr

    run("build", "--wheel", "--out-dir", folder)
    run("venv", "--seed", "--python", sys.executable, folder / "venv")
    run("pip", "install", "--python", folder / "venv", "--compile-bytecode", *folder.glob("*.whl"))
    return folder / "venv/bin"


@pytest.mark.slow
@pytest.mark.runtimes
@pytest.mark.parametrize(
    "pages",
    [
        ["tutorial.md", "how-to/gate-a-repository.md"],
        ["how-to/test-your-application.md"],
        ["how-to/choose-a-quantisation.md"],
        ["how-to/find-when-it-broke.md"],
        ["how-to/run-on-a-gpu-or-a-board.md"],
    ],
    ids=lambda pages: Path(pages[-1]).stem,
)
def test_the_commands_run_as_written(pages, installed, tmp_path):
    home = Path.home()
    caches = {
        "DECODEBENCH_CACHE": str(cache.root()),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", f"{home}/.cache"),
    }
    caches["XDG_CONFIG_HOME"] = os.environ.get("XDG_CONFIG_HOME", f"{home}/.config")
    variables = os.environ | AUTHOR | caches | {"HOME": str(tmp_path), "PATH": f"{installed}:{os.environ['PATH']}"}
    done = processes.run(["bash", "-xc", "exec 2>&1\n" + "\n".join(map(script_of, pages))], tmp_path, variables)
    print(done.stdout)
    assert done.returncode == 0
