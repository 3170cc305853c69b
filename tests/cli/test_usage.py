import json
import subprocess
import sys

import pytest

from hwtui import __version__
from hwtui.cli.main import invoke
from tests.support import HWTUI, own


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run resnet81", "Did you mean resnet18"),
        ("run nothing-*", "unknown workload"),
        ("bf16", "hwtui run bf16"),
        ("run absent.py:step", "cannot read absent.py"),
        ("run broken.py:step", "broken.py is not valid Python"),
        ("run broken.py", "name the function"),
        (f"run {own('nap')}", "Did you mean naps?"),
        ("--steps 0", "--steps"),
        ("run --warmup -1", "--warmup"),
        ("run --seconds nan", "--seconds"),
        ("run --max-std many", "--max-std"),
        ("run --device gpu0", "--device takes"),
        ("run --precision int4", "--precision takes"),
        ("run --isolation none", "--isolation takes"),
        ("run --accept heat", "thermal"),
        ("run --frobnicate", "--frobnicate"),
        ("run --out nowhere/x.json", "cannot write to --out"),
        ("run --out run.html", "hwtui report NAME.json --out run.html"),
        ("soak --stop-at -5", "--stop-at"),
        ("watch --out .", "is a folder"),
        ("list --format xml", "--format takes"),
        ("report", "PATH"),
        ("report absent.json", "absent.json"),
        ("report crashed.json", "give crashed.json.journal"),
        ("run caf\udce9.py:step", "locale"),
        ("report cut.json", "cut.json is a damaged session"),
        ("report cut.json --out cut.json", "would be overwritten"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(tmp_path, monkeypatch, capfd, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.py").write_text("def step(:")
    (tmp_path / "cut.json").write_text('{"format": "hwtui-session", "version": 1, "resu')
    (tmp_path / "crashed.json.journal").touch()
    assert invoke(arguments.split()) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n"), len(list(tmp_path.iterdir()))) == ("", 1, 3)
    assert complaint in err


def test_version(capfd):
    assert (invoke(["--version"]), capfd.readouterr().out) == (0, f"hwtui {__version__}\n")


@pytest.mark.parametrize(("arguments", "usage"), [("help", "hwtui [OPTIONS]"), ("help soak", "hwtui soak")])
def test_help_is_a_command_too(capfd, arguments, usage):
    assert invoke(arguments.split()) == 0
    assert capfd.readouterr().out.startswith(f"Usage: {usage}")


def test_list_as_json(capfd):
    assert invoke(["list", "--format", "json"]) == 0
    listing = json.loads(capfd.readouterr().out)
    units = {workload["name"]: workload["unit"] for workload in listing["workloads"]}
    assert (units["bf16"], units["memory"], units["resnet18"]) == ("TFLOP/s", "GB/s", "samples/s")
    assert all(name in units for members in listing["suites"].values() for name in members)


@pytest.mark.parametrize(("redirection", "code"), [(">/dev/full", 2), (">&-", 0), ("| true", 0)])
def test_a_report_that_cannot_be_written_says_so_unless_nobody_wanted_it(tmp_path, redirection, code):
    (tmp_path / "caf\udce9.csv").write_text("step_ms\n" + "10\n" * 20)
    command = f"set -o pipefail; {HWTUI} report *.csv --format json {redirection}"
    ran = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (
        code,
        "hwtui: cannot write the report: No space left on device\n" * bool(code),
    )


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in ran.stderr.split()}


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["list"]])
def test_help_and_list_stay_light(arguments):
    modules = modules_after(f"from hwtui.cli.main import invoke; invoke({arguments})")
    assert "typer" in modules and not modules & {"torch", "textual", "numpy", "transformers"}


def test_the_first_frame_waits_for_nothing_heavy():
    modules = modules_after("import hwtui.cli.main, hwtui.cli.sitting, hwtui.tui.app, hwtui.tui.screens.live")
    assert "textual" in modules and not modules & {"torch", "numpy", "plotext", "pynvml", "amdsmi"}


def test_ctrl_c_during_the_imports_gives_no_traceback():
    script = (
        "import sys, hwtui.__main__ as start\n"
        "class Interrupting:\n"
        "    def find_spec(*_): raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Interrupting())\n"
        "start.main()"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (130, "")
