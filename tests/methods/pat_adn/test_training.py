import io
import json
import signal
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from rich.console import Console
from rich.text import Text
from typer.testing import CliRunner

from pa_tui.cli import app
from pa_tui.cli.train_display import train_visibly
from pa_tui.config import load_settings
from pa_tui.errors import MethodError, SettingsError
from pa_tui.methods.pat_adn.card import ValidationScores
from pa_tui.methods.pat_adn.catalog import read_card
from pa_tui.methods.pat_adn.checkpoint import load_checkpoint
from pa_tui.methods.pat_adn.training import run as training_module
from pa_tui.methods.pat_adn.training.dataset import from_scans
from pa_tui.methods.pat_adn.training.run import Output, Training
from pa_tui.methods.pat_adn.training.validation import validate

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(full_scans):
    settings = load_settings(None, {"signal.filter": "hilbert", "grid.spacing_mm": 0.1})
    return from_scans(full_scans, 8, settings, CPU, lambda fraction: None)


@pytest.fixture
def start(data, settings_with, tmp_path):
    def make(name="net", overwrite=False, start_from=None, **options):
        target = Output(tmp_path / f"{name}.safetensors", overwrite=overwrite, start_from=start_from)
        return Training(data, settings_with(**options), CPU, target)

    return make


def test_a_short_run_improves_held_out_psnr(start, data):
    run = start(steps=50, validate_every=25, width=8)
    untrained = validate(run.trainer.average.forward, data, 0, CPU)
    list(run)
    remover, card = load_checkpoint(run.output.path)
    assert card.validation.psnr > max(untrained.psnr, card.validation.direct_psnr) + 1
    assert validate(remover, data, 0, CPU).psnr == pytest.approx(card.validation.psnr, abs=1e-3)
    assert card.trained_for.views == 8


def test_a_resumed_run_ends_exactly_as_an_unbroken_one(start):
    options = {"steps": 6, "validate_every": 2, "crop": 24, "width": 2}
    unbroken, broken = start("unbroken", **options), start(**options)
    list(unbroken)
    list(islice(broken, 3))
    broken.save()
    resumed = start(**options)
    assert list(resumed) == [4, 5, 6]
    assert (resumed.losses, resumed.scores, resumed.best) == (unbroken.losses, unbroken.scores, unbroken.best)
    torch.testing.assert_close(
        resumed.trainer.state()["networks"], unbroken.trainer.state()["networks"], atol=0, rtol=0
    )


def test_the_best_weights_are_kept_even_across_a_crash(start, monkeypatch):
    scores = iter([20.0, 25.0, 22.0, 23.0])
    monkeypatch.setattr(
        training_module, "validate", lambda _, __, step, ___: ValidationScores(step=step, images=1, psnr=next(scores))
    )
    list(islice(start(steps=3, validate_every=1), 2))  # the state on disk is still that of step 1
    resumed = start(steps=3, validate_every=1)
    assert list(resumed) == [2, 3]
    assert read_card(resumed.output.path).validation.psnr == 25


def test_earlier_work_is_replaced_only_on_request(start, tmp_path):
    first = start(steps=1)
    list(first)
    with pytest.raises(SettingsError, match="differs in: width"):
        start(width=2)
    warm = start("warm", start_from=first.output.path)
    assert warm.step == 0
    torch.testing.assert_close(warm.trainer.state()["networks"], first.trainer.state()["networks"])
    (tmp_path / "net.resume").unlink()
    with pytest.raises(SettingsError, match="--overwrite"):
        start()
    assert list(start(steps=1, width=2, overwrite=True)) == [1]


def test_a_run_that_diverges_stops_and_saves_nothing(start, tmp_path):
    run = start(steps=2, validate_every=1)
    run.trainer.generator.remover.decoder.final.weight.data.fill_(np.nan)
    with pytest.raises(MethodError, match="diverged"):
        list(run)
    assert not list(tmp_path.iterdir())


def test_an_interruption_is_saved_and_curves_are_drawn(start, monkeypatch):
    monkeypatch.setattr("pa_tui.cli.train_display.REDRAW_SECONDS", 0)
    monkeypatch.setattr("pa_tui.cli.train_display.DRAWING_SHARE", 1)
    run = start(steps=9, validate_every=1)
    train_step = run.trainer.train_step

    def interrupted(*arguments):
        if run.step == 2:
            signal.raise_signal(signal.SIGTERM)
        return train_step(*arguments)

    run.trainer.train_step = interrupted
    screen = io.StringIO()
    assert (
        train_visibly(
            run, Console(file=screen, force_terminal=True, width=100, height=30, highlight=False, _environ={})
        )
        == signal.SIGTERM
    )
    assert start(steps=9).step == 3
    for words in ("reconstruction", "held-out PSNR", "Step 2 of 9"):
        assert words in screen.getvalue()


@pytest.mark.parametrize("colours", ["256", None])
def test_training_shows_a_held_out_image_sparse_cleaned_and_full_with_y_up(start, data, colours):
    run, screen = start(steps=1, width=2), io.StringIO()
    sparse, full = torch.zeros(2, 24, 24)
    sparse[-4:, :4], full[-4:, :4], sparse[:4, -4:] = 1, 1, 1  # an object at the top left, and an artifact opposite
    run.data = replace(data, held_sparse=[sparse], held_full=[full])
    run.trainer.average.forward = lambda images: torch.where(full > 0, images, -1)
    train_visibly(run, Console(file=screen, force_terminal=True, color_system=colours, width=74, height=24))

    lines = Text.from_ansi(screen.getvalue().replace("\r", "\n")).split()
    top = next(row for row, line in enumerate(lines) if line.plain.split()[:2] == ["Sparse", "Cleaned,"])

    def is_white(row, column):
        line = lines[top + row]
        colour = line.get_style_at_offset(Console(), column).color
        return colour.number == 255 if colours else line.plain[column] == "@"

    assert [is_white(1, left) for left in (0, 25, 50)] == [True, True, True]
    assert [is_white(12, left + 23) for left in (0, 25, 50)] == [True, False, False]


def test_without_pairs_the_score_rejects_both_doing_nothing_and_erasing(data):
    def error(network):
        return validate(network, replace(data, paired=False, one_scale=False), 0, CPU).unpaired_error

    def gate(level):
        return lambda images: torch.where(images > level, images, -1)

    assert error(gate(-0.6)) < min(error(gate(-1.0)), error(gate(0.8)))


@pytest.mark.parametrize("paired", [[], ["--paired"]])
def test_the_command_trains_on_two_folders_and_goes_on_when_asked(tmp_path, data, paired):
    for name in ("sparse", "full"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "stack.npy", torch.stack(getattr(data, name)).numpy())
    command = ["train-adn", str(tmp_path / "sparse"), str(tmp_path / "full"), "--out", str(tmp_path), "--json", *paired]
    command += ["--views", "6", "--width", "2", "--batch", "3", "--set", "device=cpu"]
    command += ["--set", "array.shape=ring", "--set", "array.radius_mm=8"]
    first, second = (CliRunner().invoke(app, [*command, "--epochs", epochs], catch_exceptions=False) for epochs in "12")
    report = json.loads(second.stdout)
    assert (json.loads(first.stdout)["steps"], report["steps"]) == (2, 4)
    assert "Resuming from step 2 of 4" in second.stderr
    assert (report["validation"]["psnr"] is not None) == bool(paired)
    assert str(read_card(tmp_path / "sparse-6.safetensors").trained_for) == "6 views, ring of 8 mm"
