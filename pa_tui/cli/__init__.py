"""The `pa-tui` command. Heavy libraries are imported inside each command, so that the light ones start at once."""

import sys
from typing import Annotated

import typer

import pa_tui
from pa_tui.cli.calibrate import calibrate
from pa_tui.cli.demo import demo
from pa_tui.cli.doctor import doctor, unsupported_system
from pa_tui.cli.engine import serve, status, stop, watch
from pa_tui.cli.export import export
from pa_tui.cli.inspect import init, inspect
from pa_tui.cli.measure import measure
from pa_tui.cli.pictures import clean_pictures
from pa_tui.cli.process import process
from pa_tui.cli.report import report
from pa_tui.cli.simulate import simulate
from pa_tui.cli.train import train_adn
from pa_tui.cli.view import view
from pa_tui.errors import PaTuiError, SettingsError
from pa_tui.terminal.text import printable

app = typer.Typer(
    help="Live photoacoustic reconstruction and artifact removal, in the terminal.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _commands(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """With no command, watch the configured folder."""
    if version:
        typer.echo(f"pa-tui {pa_tui.__version__}")
        raise typer.Exit
    if context.invoked_subcommand != "doctor" and (problem := unsupported_system()):
        raise PaTuiError(problem)
    if context.invoked_subcommand is None:
        watch()


app.command()(demo)
app.command()(doctor)
app.command()(watch)
app.command()(view)
app.command()(serve)
app.command()(status)
app.command()(stop)
app.command()(inspect)
app.command()(calibrate)
app.command()(process)
app.command()(clean_pictures)
app.command()(measure)
app.command()(export)
app.command()(report)
app.command()(simulate)
app.command()(init)
app.command()(train_adn)


def main() -> None:
    try:
        app(prog_name="pa-tui")
    except (PaTuiError, OSError) as error:
        typer.echo("\n".join(map(printable, f"Error: {error}".split("\n"))), err=True)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
