"""A footprint holds what the suite names and what the worker opened, and the identity is one hash of that."""

import shutil
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import decodebench
from decodebench.measure.at_hand import AtHand
from decodebench.measure.footprints import Footprints
from decodebench.measure.identity import plan_digest
from decodebench.measure.opens import Opens
from decodebench.measure.touched import Touched, stamp_of
from decodebench.schema import Revision
from decodebench.suite.planning import make_plan
from decodebench.support import bundled, processes
from decodebench.support.folders import Tree, project_tree
from tests.repositories import NUMPY_OPT, commit

pytestmark = pytest.mark.runtimes

SUITE = """
models.opt.source = "model"
workloads.story = { model = "opt", prompts = [[2, 9, 11]], generate = { max_new_tokens = 3 } }
timing.samples = 1

[targets.mine]
"""
AS_A_PLUGIN = 'backend = "plugin"\nplugin = "plugin.py"\n'
KEYS = """
requirements = "local/requirements.txt"
artifact = "local/shipped.onnx"
settings = {{ parts = [{{ at = "local/engine" }}], table = "{outside}/table.txt", logs = "local/logs", here = ".", \
later = "local/later.plan" }}
"""
PLUGIN = """
import ctypes, os, subprocess, sys, tempfile, time
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE / "local"), str(HERE.parent / "outside")]

import tracked, filelock
from numpy_opt import NumpyOpt

try:
    import faster
except ImportError:
    pass


class Lazy(NumpyOpt):
    def step(self, tokens, parents):
        import ignored, far_away
        (HERE / "local/data.json").read_text()
        (HERE / "local/link").read_text()
        (HERE / f"local/logs/{time.time_ns()}.txt").write_text("step")
        if "EDIT_MEANWHILE" in os.environ:
            os.system(f"echo '#' >> {HERE / os.environ['EDIT_MEANWHILE']}")
        return super().step(tokens, parents)


def load(family, folder, settings):
    tempfile.TemporaryFile(dir=HERE).close()
    ctypes.CDLL(None).open(bytes(HERE / "local/native.onnx"), os.O_RDONLY)
    subprocess.run("cat local/engine/deep/weights.raw > local/copy.raw", shell=True, cwd=HERE, check=True)
    (HERE / "local/copy.raw").read_bytes()
    (HERE / "local/faster.onnx").exists()
    list((HERE / "local/builds").glob("*.onnx"))
    return Lazy(folder)
"""
OPENED = [
    *("local/ignored.py", "local/data.json", "local/engine/deep/weights.raw", "local/native.onnx", "local/first"),
    "../outside/far_away.py",
]
NAMED = ["local/more.txt", "local/shipped.onnx", "../outside/table.txt", "model/notes.txt"]
UNUSED = ["local/logs/0.txt", "local/beside.onnx", "local/builds/.keep"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_project(folder, models, keys, plugin=""):
    shutil.copytree(models / "opt", folder / "model")
    for name, text in {"decodebench.toml": SUITE + keys, "plugin.py": plugin, "numpy_opt.py": NUMPY_OPT}.items():
        write(folder / name, text)


def run(folder, status="pass"):
    (cell,) = decodebench.run(folder / "decodebench.toml", store=folder / "store").cells
    assert cell.status == status, cell.reason
    return cell


def changes(folder, footprint):
    return AtHand(project_tree(folder, folder / "decodebench.toml", folder / "store")).changes(footprint)


@contextmanager
def edited(path, text="# edited"):
    """None removes the file."""
    before = path.read_bytes() if path.exists() else None
    path.unlink() if text is None else write(path, text)
    try:
        yield
    finally:
        path.unlink() if before is None else path.write_bytes(before)


@pytest.fixture(scope="module")
def team(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("team") / "project"
    make_project(folder, models, AS_A_PLUGIN + KEYS.format(outside=folder.parent / "outside"), PLUGIN)
    for name in (*OPENED, *NAMED, *UNUSED):
        write(folder / name, f"# {name}")
    write(folder / "local/requirements.txt", "-r more.txt")
    (folder / "local/link").symlink_to("first")
    commit(folder, {".gitignore": "local\nmodel\nstore\n__pycache__\n", "tracked.py": ""})
    return folder


@pytest.fixture(scope="module")
def cell(team):
    return run(team)


@pytest.mark.parametrize("name", [*OPENED, *NAMED, "tracked.py", "model/tokenizer_config.json"])
def test_a_file_that_changed_or_is_gone(team, cell, name):
    names = [name, "local/link"] if name == "local/first" else [name]
    with edited(team / name):
        assert changes(team, cell.footprint) == dict.fromkeys(names, "changed")
    with edited(team / name, None):
        assert changes(team, cell.footprint) == dict.fromkeys(names, "gone")
    assert changes(team, cell.footprint) == {}


@pytest.mark.parametrize(
    "name",
    [
        *("model/added_tokens.json", "local/engine/deep/more", "local/builds/new.onnx"),  # in folders that count whole
        *("faster.py", "local/faster.abi3.so", "local/faster.onnx", "local/later.plan"),  # looked for in vain
        "filelock.py",  # it would be imported in place of the package
    ],
)
def test_a_file_that_arrived(team, cell, name):
    with edited(team / name):
        assert changes(team, cell.footprint) == {name: "added"}


def test_a_folder_is_a_new_module_only_if_it_holds_code(team, cell):
    with edited(team / "faster/notes.txt"):
        assert changes(team, cell.footprint) == {}
        with edited(team / "faster/__init__.py"):
            assert changes(team, cell.footprint) == {"faster": "added"}


def test_a_link_that_points_elsewhere(team, cell):
    with edited(team / "local/second"):
        for target, expected in (("second", {"local/link": "changed"}), ("first", {})):
            (team / "local/link").unlink()
            (team / "local/link").symlink_to(target)
            assert changes(team, cell.footprint) == expected


def test_outputs_litter_and_unused_files_raise_no_alarm(team, cell):
    for name in (*UNUSED, "local/copy.raw", "local/logs/77.txt", "model/.DS_Store", "local/engine/a.log", "new.py"):
        with edited(team / name):
            assert changes(team, cell.footprint) == {}, name


def test_only_what_the_worker_opened_counts_as_opened(cell):
    opened = set(cell.footprint.opened)
    assert opened >= {*OPENED, "plugin.py", "model/model.safetensors"}
    assert opened.isdisjoint([*NAMED, *UNUSED, "model/tokenizer_config.json"])


def test_its_size_is_that_of_the_artifact_and_of_the_data_that_it_opened(team, cell):
    data = [name for name in OPENED if not name.endswith(".py")]
    data += ["local/shipped.onnx", "model/model.safetensors", "model/config.json"]
    assert cell.model_bytes == sum((team / name).stat().st_size for name in data)


def test_the_record_names_every_package_and_no_folder_of_this_machine(cell):
    footprint = cell.footprint
    assert {"numpy", "filelock"} <= footprint.packages.keys()
    assert not any(
        name.startswith("/") or "site-packages" in name for name in [*footprint.target.files, *footprint.absent]
    )
    assert footprint.committed == ["numpy_opt.py", "plugin.py", "tracked.py"]
    assert (cell.own_code, footprint.unsteady) == (True, [])


def test_another_checkout_has_the_same_identity_until_its_code_changes(team, cell):
    copy = team.with_name("copy")
    assert processes.run(["git", "worktree", "add", "--detach", copy], team).returncode == 0
    for name in ("local", "model"):
        (copy / name).symlink_to(team / name)
    suite = copy / "decodebench.toml"
    suite.write_text(suite.read_text().replace("9, 11", "7").replace("targets.mine", "targets.renamed"))
    assert changes(copy, cell.footprint) == {}
    assert cell.identity and run(copy).identity == cell.identity
    write(copy / "tracked.py", "# a comment")
    commented = run(copy)
    assert commented.identity not in (None, cell.identity) and commented.model_bytes == cell.model_bytes
    assert commented.footprint.committed == ["numpy_opt.py", "plugin.py"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["local/ignored.py", "local/native.onnx"])
def test_a_file_that_changes_during_the_run_is_unsteady(team, monkeypatch, name):
    monkeypatch.setenv("EDIT_MEANWHILE", name)
    with edited(team / name):
        cell = run(team)
    assert (cell.footprint.unsteady, cell.identity, cell.reuse_key) == ([name], None, None)


@pytest.mark.slow
def test_a_checkpoint_that_only_others_opened_was_not_opened(tmp_path, models):
    plugin = "class Loop:\n    def generate(self, *_):\n        return [[5, 6]]\n\nload = lambda *_: Loop()"
    make_project(tmp_path, models, AS_A_PLUGIN, plugin)
    (cell,) = decodebench.run(tmp_path / "decodebench.toml", store=tmp_path / "store", fresh=True, jobs=2).cells
    assert (cell.footprint.opened, cell.model_bytes) == (["plugin.py"], None)


def test_without_inotify_a_cell_has_no_identity_and_says_so(tmp_path, models, cell, monkeypatch):
    make_project(tmp_path, models, AS_A_PLUGIN, "from numpy_opt import load")
    monkeypatch.setitem(sys.modules, "inotify_simple", None)
    blind = run(tmp_path)
    assert (blind.identity, len(blind.notes)) == (None, len(cell.notes) + 1)
    assert "numpy_opt.py" in blind.footprint.opened


@pytest.mark.slow
def test_the_packages_of_a_teams_own_python(tmp_path, models):
    import safetensors

    assert processes.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"]).returncode == 0
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    write(site / "host.pth", "\n".join(str(Path(each.__file__).parents[1]) for each in (np, safetensors)))
    for name in ("kernels", "unused"):
        write(site / f"{name}.py", "")
        write(site / f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        write(site / f"{name}-1.dist-info/RECORD", f"{name}.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n")
    write(site / "copied_in.py", "")
    plugin = "import kernels, copied_in\nfrom numpy_opt import load"
    make_project(tmp_path, models, AS_A_PLUGIN + 'python = "env/bin/python"', plugin)
    footprint = run(tmp_path).footprint
    assert footprint.packages["kernels"] == "1"
    for path, text in (("kernels-1.dist-info/METADATA", "Name: kernels\nVersion: 2\n"), ("kernels.py", "# patched")):
        with edited(site / path, text):
            assert changes(tmp_path, footprint) == {"kernels": "changed"}
    with edited(site / "copied_in.py"):
        assert [Path(name).name for name in changes(tmp_path, footprint)] == ["copied_in.py"]
    with edited(site / "unused.py"):
        assert changes(tmp_path, footprint) == {}


def planned(folder, keys):
    write(folder / "decodebench.toml", SUITE + keys)
    return make_plan(decodebench.load_suite(folder / "decodebench.toml"))


def footprint_of(folder, keys):
    plan = planned(folder, keys)
    return Footprints(plan, Revision(id="any"), folder / "store").of(
        plan.cases["story"], plan.targets["mine"], Touched()
    )


def test_an_artifact_folder_counts_whole(tmp_path, models):
    make_project(tmp_path, models, "")
    for name in ("export/config.json", "export/decoder_model.onnx"):
        write(tmp_path / name, "Once")
    footprint = footprint_of(tmp_path, 'backend = "onnxruntime"\nartifact = "export"')
    assert changes(tmp_path, footprint) == {}
    with edited(tmp_path / "export/decoder_with_past_model.onnx"):
        assert changes(tmp_path, footprint) == {"export/decoder_with_past_model.onnx": "added"}


def test_a_program_on_the_path_counts_with_the_packages_of_its_environment(tmp_path, models, monkeypatch):
    make_project(tmp_path, models, "")
    record = tmp_path / "env/lib/python3.9/site-packages/speech-1.dist-info/METADATA"
    write(record, "Name: speech\nVersion: 1\n")
    write(tmp_path / "env/bin/reply", "#!/bin/sh")
    (tmp_path / "env/bin/reply").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=":")
    footprint = footprint_of(tmp_path, 'backend = "app"\ncommand = ["reply"]')
    with edited(tmp_path / "env/bin/reply"), edited(record, "Name: speech\nVersion: 2\n"):
        assert changes(tmp_path, footprint) == {"env/bin/reply": "changed", "speech": "changed"}


@pytest.mark.parametrize(
    ("keys", "same"), [("threads = 1", True), ('workloads = ["story"]', True), ("threads = 2", False)]
)
def test_the_keys_that_a_targets_plan_holds(tmp_path, models, keys, same):
    make_project(tmp_path, models, "")
    plain, other = (plan_digest(planned(tmp_path, AS_A_PLUGIN + more).targets["mine"]) for more in ("", keys))
    assert plain and (plain == other) == same


def test_a_board_has_no_identity(tmp_path, models):
    make_project(tmp_path, models, "")
    assert plan_digest(planned(tmp_path, 'backend = "tflite-arm"\nlaunch = ["python3"]').targets["mine"]) is None


def opened_by_a_child(top, *files):
    touched = Touched()
    with closing(Opens([top])) as opens:
        processes.run(["cat", top / "before"])
        opens.forget()
        processes.run(["cat", *files])
        opens.note(touched)
    return touched


def test_links_and_variables_lead_to_further_folders_but_environments_are_not_watched(tmp_path, monkeypatch):
    seen, unseen = ["top/deep/a", "top/linked/b", "variable/c"], ["top/.git/d", "top/env/lib/e", "beside/f"]
    (tmp_path / "top").mkdir()
    (tmp_path / "far").mkdir()
    (tmp_path / "top/linked").symlink_to(tmp_path / "far")
    (tmp_path / "far/circle").symlink_to(tmp_path / "far")
    for name in (*seen, *unseen, "top/before", "top/env/pyvenv.cfg"):
        write(tmp_path / name, "")
    monkeypatch.setenv("ENGINES", str(tmp_path / "variable"))
    touched = opened_by_a_child(tmp_path / "top", *(tmp_path / name for name in seen + unseen))
    here = {path: stamp for path, stamp in touched.read.items() if path.startswith(str(tmp_path))}
    assert (here, touched.blind) == ({str(tmp_path / name): stamp_of(tmp_path / name) for name in seen}, None)


def test_too_many_folders_or_opens_are_reported(tmp_path, monkeypatch):
    for name in ("a", "b", "deep/c"):
        write(tmp_path / name, "")
    touched = Touched()
    with closing(Opens([tmp_path])) as opens:
        for count in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
            (tmp_path / "ab"[count % 2]).open("rb").close()
        opens.note(touched)
    assert touched.blind
    monkeypatch.setattr("decodebench.measure.opens.MOST_FOLDERS", 0)
    assert opened_by_a_child(tmp_path, tmp_path / "a").blind


def test_the_workers_own_code_is_none_of_the_teams(tmp_path, models, monkeypatch):
    make_project(tmp_path, models, AS_A_PLUGIN, "from numpy_opt import load")
    monkeypatch.setenv("TOOLS", str(bundled.WORKER_CODE))
    (cell,) = decodebench.run(tmp_path / "decodebench.toml", store=tmp_path / "store").cells
    assert sorted(cell.footprint.target.files) == ["numpy_opt.py", "plugin.py"]


def test_a_file_in_the_home_folder_is_named_without_its_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    tree, file = Tree(tmp_path), Path("/home/someone/.cache/model.bin")
    assert (tree.name(file), tree.path(tree.name(file))) == ("~/.cache/model.bin", file)
