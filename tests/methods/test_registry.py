"""A new method is a folder and one entry in the registry."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import pa_tui
from tests.support.scenes import write_point

SETTINGS = """
from pydantic import Field
from pa_tui.section import Section

class ToySettings(Section):
    gain: float = Field(0.5, description="How much the toy keeps.")
"""
CLEANER = """
from pa_tui.flags import Flag
from pa_tui.methods.base import Cleaned, Cleaner

class Toy(Cleaner):
    def clean(self, batch, tick):
        return Cleaned(batch.direct * self.settings.toy.gain, flags=(Flag("toy", f"kept {self.settings.toy.gain}"),))
"""
ENTRY = """from pa_tui.methods.toy.settings import ToySettings
METHODS = {
    "toy": Method("Toy", "Dims it.", "pa_tui.methods.toy.cleaner:Toy", ToySettings, depends_on=("toy",)),
"""
USE = """
import sys
from pa_tui.cli import app
from pa_tui.ui.commands.runs import METHOD_OFFERS

print(repr(METHOD_OFFERS), file=sys.stderr)
app(["init"], standalone_mode=False)
for gain in (0.5, 0.25):
    app(["process", "a.hdf5", "--method", "toy", "--set", f"toy.gain={gain}", "--json"], standalone_mode=False)
"""


def test_a_toy_method_appears_in_the_picker_the_command_the_configuration_and_the_results(tmp_path):
    methods = shutil.copytree(Path(pa_tui.__file__).parent, tmp_path / "pa_tui") / "methods"
    (methods / "toy").mkdir()
    (methods / "toy" / "settings.py").write_text(SETTINGS)
    (methods / "toy" / "cleaner.py").write_text(CLEANER)
    (methods / "registry.py").write_text((methods / "registry.py").read_text().replace("\nMETHODS = {\n", f"\n{ENTRY}"))
    write_point(tmp_path / "a.hdf5")

    used = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True)
    assert "Dims it." in used.stderr and not used.returncode, used.stderr
    assert "[toy]\n# How much the toy keeps.\n# gain = 0.5" in (tmp_path / "config.toml").read_text()
    first, second = (pa_tui.Result(json.loads(line)["result"]) for line in used.stdout.splitlines()[1:])
    assert (first.path.name, first.method, second.flags) == ("run-001-toy.h5", "toy", ("kept 0.25",))
    assert first.settings_digest != second.settings_digest
    assert not np.array_equal(first.volume("clean"), second.volume("clean"))
