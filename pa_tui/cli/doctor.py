"""`pa-tui doctor`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import typer

from pa_tui.cli.options import ConfigOption, JsonOption, SetOption, overrides_from
from pa_tui.gpu import Check
from pa_tui.terminal.text import printable


def doctor(config: ConfigOption = None, assignments: SetOption = None, as_json: JsonOption = False) -> None:
    """Check that this machine is ready: GPU, methods, folders and terminal. Attach the output to a bug report."""
    checks = []
    for check in _checks(config, assignments):
        checks.append(check)
        if not as_json:
            typer.secho("ok    " if check.ok else "FAILED", fg="green" if check.ok else "red", nl=False)
            typer.echo(f" {check.name:<15}{printable(check.detail)}")
    failed = [check.name for check in checks if not check.ok]
    if as_json:
        typer.echo(json.dumps({"ok": not failed, "checks": [asdict(check) for check in checks]}))
    else:
        typer.echo(f"Not ready: {', '.join(failed)}." if failed else "Ready.")
    raise typer.Exit(1 if failed else 0)


def unsupported_system() -> str | None:
    if sys.platform == "linux":
        return None
    system, remedy = {"win32": ("Windows", "in WSL 2, or "), "darwin": ("macOS", "")}.get(
        sys.platform, (sys.platform, "")
    )
    return f"pa-tui needs Linux, and this is {system}: run it {remedy}on a Linux machine over SSH."


def _checks(config: Path | None, assignments: list[str] | None) -> Iterator[Check]:
    if problem := unsupported_system():
        yield Check("system", False, problem)
        return
    from pa_tui.doctor import run_checks

    yield from run_checks(config, overrides_from(assignments))
