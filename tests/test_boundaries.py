"""The viewer stays light, and everything else stays free of it."""

import ast
import subprocess
import sys
from pathlib import Path

import pa_tui

PACKAGE = Path(pa_tui.__file__).parent


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def loaded_after(modules):
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_nothing_that_the_viewer_ever_imports_loads_torch_or_numba():
    modules = {name for path in (PACKAGE / "ui").rglob("*.py") for name in imported_by(path)}
    assert {"torch", "numba"}.isdisjoint(
        loaded_after(["pa_tui.cli", "pa_tui.engine.launch", "pa_tui.ui.app", *modules])
    )
