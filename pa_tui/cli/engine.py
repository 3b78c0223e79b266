"""`watch`, `serve`, `status` and `stop`."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pa_tui.cli.options import ConfigOption, JsonOption, MethodOption, OutOption, SetOption, overrides_from
from pa_tui.errors import PaTuiError, SettingsError
from pa_tui.terminal.text import printable

if TYPE_CHECKING:
    from pa_tui.engine.client import Client
    from pa_tui.engine.configuration import Configuration
    from pa_tui.engine.model import Status

FolderArgument = Annotated[Path | None, typer.Argument(metavar="DIR", help="The hot folder. Default: watch.folder.")]
AsciiOption = Annotated[bool, typer.Option("--ascii", help="Draw with ASCII characters only.")]
GraphicsOption = Annotated[
    Literal["auto", "kitty", "sixel", "cells"],
    typer.Option("--graphics", help="How images are drawn. Default: real pixels, if the terminal has them."),
]

STOP_LIMIT_S = 30
SHOWN_PASSED_OVER = 10


def watch(
    folder: FolderArgument = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
    method: MethodOption = None,
    ascii_only: AsciiOption = False,
    graphics: GraphicsOption = "auto",
) -> None:
    """Show a hot folder's scans, starting its engine if need be. The engine goes on after you leave."""
    from pa_tui.engine.launch import attach

    try:
        configuration = _configuration(folder, config, assignments, out, method)
    except SettingsError as error:
        configuration, client = None, _despite(error, folder)
    require_terminal("To run the engine alone, use pa-tui serve.")
    if configuration:
        client = attach(configuration)

    from pa_tui.ui import run_viewer

    run_viewer(client, ascii_only=ascii_only, graphics=graphics)
    if sys.stdout.isatty() and client.status().alive:  # after a hang-up it is not
        typer.echo(f"The engine goes on watching {printable(client.folder)}. `pa-tui stop` with that folder ends it.")


def serve(
    folder: FolderArgument = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
    method: MethodOption = None,
) -> None:
    """Run a hot folder's engine in the foreground, as for systemd."""
    from pa_tui.engine import service

    service.serve(_configuration(folder, config, assignments, out, method), echo=True)


def status(
    folder: FolderArgument = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Report on a hot folder's engine. Exits with 1 if it is not running."""
    client = _client(folder, config, assignments, out)
    state = client.status()
    if as_json:
        about: dict[str, object] = {
            "folder": str(client.folder),
            "healthy": not state.problems,
            "problems": state.problems,
        }
        about["passed_over"] = [{"name": name, "reason": reason} for name, reason in client.passed_over().items()]
        typer.echo(json.dumps(about | asdict(state) | {"log": str(client.paths.log)}))
    else:
        for name, value in _describe(client, state):
            typer.echo(f"{name:<9}{printable(value)}")
    raise typer.Exit(0 if state.alive else 1)


def stop(
    folder: FolderArgument = None, config: ConfigOption = None, assignments: SetOption = None, out: OutOption = None
) -> None:
    """Stop a hot folder's engine. Unfinished runs start again when it does."""
    client = _client(folder, config, assignments, out)
    if not client.status().alive:
        typer.echo(f"No engine is watching {printable(client.folder)}.")
        return
    stop_engine(client)
    typer.echo(f"Stopped watching {printable(client.folder)}.")


def stop_engine(client: "Client") -> None:
    """Asks again each second, since an engine that is still starting has no store yet."""
    for tenth in range(10 * STOP_LIMIT_S):
        if not (state := client.status()).alive:
            return
        if tenth % 10 == 0:
            with suppress(PaTuiError):
                client.stop_engine()
        time.sleep(0.1)
    raise PaTuiError(f"The engine has not stopped in {STOP_LIMIT_S} s. It is safe to end it with: kill -9 {state.pid}")


def require_terminal(remedy: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SettingsError(f"This needs a terminal (over SSH: ssh -t). {remedy}")


def _configuration(
    folder: Path | None, config: Path | None, assignments: list[str] | None, out: Path | None, method: str | None = None
) -> "Configuration":
    from pa_tui.engine.configuration import Configuration

    named = {"watch.folder": str(folder.absolute())} if folder else {}
    return Configuration(config, overrides_from(assignments, out, method) | named)


def _client(folder: Path | None, config: Path | None, assignments: list[str] | None, out: Path | None) -> "Client":
    from pa_tui.engine.client import Client

    try:
        return Client(_configuration(folder, config, assignments, out).paths)
    except SettingsError as error:
        if folder and not config and not assignments:  # whatever config.toml lies about here may be someone else's
            return _by_folder(folder)
        return _despite(error, folder)


def _despite(error: SettingsError, folder: Path | None) -> "Client":
    """A broken configuration must not hide an engine that carries on without it."""
    if folder and (client := _by_folder(folder)).status().alive:
        client.notice = f"The running engine keeps its own settings. Yours were refused: {error}"
        return client
    raise error


def _by_folder(folder: Path) -> "Client":
    """With the user's own configuration if that can be read, since it may say where the store is."""
    from pa_tui.config.load import load_settings, user_config
    from pa_tui.engine.client import Client
    from pa_tui.engine.lock import refuse_second_host
    from pa_tui.engine.paths import Paths

    named = {"watch.folder": str(folder)}
    try:
        paths = Paths.of(load_settings(user_config(), named, ("engine.store_folder",)))
    except SettingsError:
        paths = Paths.of(load_settings(None, named))
    refuse_second_host(paths.lock)
    return Client(paths)


def _describe(client: "Client", state: "Status") -> Iterator[tuple[str, object]]:
    yield "folder", client.folder
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(state.started))
    running = f"{'paused' if state.paused else 'running'}, pid {state.pid}, since {since}"
    yield "engine", running if state.alive else "not running; start it with pa-tui watch or pa-tui serve"
    if state.results:
        free = f" ({state.free_bytes / 1e9:,.0f} GB free)" if state.alive and state.free_bytes is not None else ""
        yield "results", state.results + free
        yield "scans", ", ".join(f"{count:,} {name}" for name, count in sorted(state.counts.items())) or "none yet"
        yield "config", state.config or "built-in defaults"
        yield "log", client.paths.log
    for name, reason in islice(client.passed_over().items(), SHOWN_PASSED_OVER):
        yield "skipped", f"{name}: {reason}."
    if state.passed_over_count > SHOWN_PASSED_OVER:
        yield "skipped", f"and {state.passed_over_count - SHOWN_PASSED_OVER:,} more, which --json lists"
    for worker in state.workers:
        doing = "starting" if not worker.ready else "busy" if worker.busy else "idle"
        yield "worker", f"{worker.device}, {doing}, {worker.memory / 1e9:.1f} GB, pid {worker.pid}"
    if state.alive:
        yield from (("problem", problem) for problem in state.problems)
        notices = dict.fromkeys([state.notice, *(each.notice for each in state.workers)])
        yield from (("notice", text) for text in notices if text and text not in state.problems)
