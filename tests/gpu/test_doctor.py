import json
import sys

import pytest
import torch
from typer.testing import CliRunner

from pa_tui import cli, doctor
from pa_tui.methods.registry import METHODS
from pa_tui.pipeline import requirements
from pa_tui.pipeline.device import choose_device
from tests.support.pretend_gpu.comparing import BRIEF
from tests.support.pretend_gpu.machine import PretendMachine


@pytest.fixture(autouse=True)
def at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(doctor, "METHODS", {"ubp": METHODS["ubp"]})


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts an `nvidia-smi` on the path."""
    return lambda **card: monkeypatch.setenv("PATH", PretendMachine(tmp_path / "gpu", **card).environment["PATH"])


def run_doctor(*arguments):
    done = CliRunner().invoke(cli.app, ["doctor", "--json", *arguments], catch_exceptions=False)
    report = json.loads(done.stdout)
    assert report.keys() == {"ok", "checks"} and all(
        each.keys() == {"name", "ok", "detail"} for each in report["checks"]
    )
    failed = {each["name"]: each["detail"] for each in report["checks"] if not each["ok"]}
    assert (report["ok"], done.exit_code) == (not failed, int(bool(failed)))
    return {each["name"]: each["detail"] for each in report["checks"]}, failed


def test_a_machine_with_no_gpu_is_ready(plug_in, monkeypatch, tmp_path):
    plug_in(count=0)
    for module in (doctor, sys.modules[choose_device.__module__]):
        monkeypatch.setattr(module, "has_driver", lambda: False)
    details, failed = run_doctor()
    assert not failed and "the CPU does the work" in details["driver"]
    assert CliRunner().invoke(cli.app, ["doctor"]).stdout.endswith("Ready.\n")
    assert not list(tmp_path.iterdir())


def test_with_a_gpu_every_need_and_every_method_is_checked(gpu, driver, monkeypatch):
    driver()
    monkeypatch.setattr(doctor, "METHODS", METHODS)
    monkeypatch.setattr(doctor, "SHIPPED_FILES", doctor.SHIPPED_FILES | BRIEF)
    monkeypatch.setattr(doctor, "SCENE", doctor.SCENE.model_copy(update={"size": 24, "detectors": 32}))
    details, failed = run_doctor()
    assert failed.keys() <= {"headers"}  # the pretend GPU does without them
    assert {"driver", "card", "torch", "compiler", "headers", "folders", "terminal"} <= details.keys()
    assert all("s on the CPU" in details[method] and "s on cuda:0" in details[method] for method in METHODS)


def test_a_method_that_fails_on_the_gpu_is_not_passed_because_the_cpu_finished_it(gpu, driver):
    driver()
    gpu.fail("_accumulate", error=RuntimeError("broken"))
    assert "GPU failed: broken" in run_doctor()[1]["ubp"]


@pytest.mark.parametrize(
    ("card", "name", "remedy"),
    [
        ({"capability": 70}, "card", "whl/cu126"),
        ({"capability": 61}, "card", 'device = "cpu"'),
        ({"capability": 130}, "card", "too new"),
        ({"driver": "535.104.05"}, "driver", "Install 580+, or use torch's CUDA 12 build"),
        ({"driver": "470.82"}, "driver", "Install 580+."),
    ],
)
def test_an_unsuitable_card_or_driver_gets_its_remedy_from_doctor_and_in_the_notice(
    plug_in, driver, card, name, remedy
):
    plug_in(count=0)
    driver(**card)
    failed = run_doctor()[1]
    assert remedy in failed[name] and remedy in failed["start-up check"]
    assert remedy in choose_device("auto").notice


@pytest.mark.parametrize("name", ["compiler", "headers"])
def test_so_does_what_triton_lacks(plug_in, driver, monkeypatch, tmp_path, name):
    plug_in().fail("_accumulate", error=RuntimeError("Command '['gcc', ...]' returned non-zero exit status 1"))
    driver()
    monkeypatch.setattr(requirements.sysconfig, "get_path", lambda *_: tmp_path)
    if name == "compiler":
        monkeypatch.setattr(requirements.shutil, "which", lambda program: None)
    assert f"apt install {'gcc' if name == 'compiler' else 'python3.'}" in choose_device("auto").notice


def test_and_a_torch_without_cuda(plug_in, driver, monkeypatch):
    plug_in(count=0)
    driver(capability=70)
    with monkeypatch.context() as patch:
        patch.setattr(torch.version, "cuda", None)
        assert "without CUDA" in (detail := run_doctor()[1]["torch"]) and "cu126" in detail


def test_bad_settings_and_folders_are_failures_with_remedies(tmp_path):
    (tmp_path / "file").touch()
    cpu = ["--set", "device=cpu"]
    assert "Mount it" in run_doctor(*cpu, "--set", "watch.folder=absent")[1]["folders"]
    assert "set output.folder" in run_doctor(*cpu, "--set", "output.folder=file/results")[1]["folders"]
    assert "GB free" in run_doctor(*cpu, "--set", "output.min_free_gb=1e9")[1]["folders"]
    assert "sede" in run_doctor("--set", "sede=1")[1]["settings"]


@pytest.mark.parametrize(("term", "columns", "ok"), [("xterm", 80, True), ("xterm", 60, False), ("dumb", 80, False)])
def test_the_terminal(monkeypatch, term, columns, ok):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for name, value in {"TERM": term, "COLUMNS": columns, "LINES": 24}.items():
        monkeypatch.setenv(name, str(value))
    assert next(each.ok for each in doctor.run_checks(None, {}) if each.name == "terminal") == ok


def test_another_system_gets_one_sentence(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sys, "argv", ["pa-tui", "status"])
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert (
        capsys.readouterr().err == "Error: pa-tui needs Linux, and this is macOS: run it on a Linux machine over SSH.\n"
    )
    assert "needs Linux" in run_doctor()[1]["system"]
