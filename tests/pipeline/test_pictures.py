import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import pa_tui
from pa_tui.cli import app
from pa_tui.errors import PaTuiError
from pa_tui.geometry import arrays
from pa_tui.simulate import Scene, make_phantom, pressure

QUICK = {"zs_a2a.steps": 80}


@pytest.fixture(scope="module")
def stacks():
    """Two slices each: from 256 detectors, from 32 of them, and from two subsets of those."""
    rng, ring = np.random.default_rng(0), arrays.ring(256, 0.01)
    settings = {"signal.sampling_rate_mhz": 40, "signal.filter": "hilbert", "grid.fov_mm": [-4.8, 4.8, -4.8, 4.8, 0, 0]}
    scans = [pressure(make_phantom(Scene(array="ring", size=96, seed=seed)), ring, samples=512) for seed in (0, 1)]
    sparse = np.arange(0, 256, 8)
    chosen = [np.arange(256), sparse, *(np.sort(rng.choice(sparse, 25, replace=False)) for _ in range(2))]
    return [
        np.concatenate(
            [pa_tui.reconstruct(pa_tui.load(scan[rows], settings, positions=ring[rows])).ubp for scan in scans]
        )
        for rows in chosen
    ]


def stretched(stack):
    low, high = stack.min((1, 2), keepdims=True), stack.max((1, 2), keepdims=True)
    return (255 * (stack - low) / (high - low)).round().astype("u1")


def test_zs_a2a_brings_pictures_nearer_to_the_dense_ones_however_the_subsets_were_stretched(stacks):
    dense, full, *subsets = stacks
    cleaned = pa_tui.clean_pictures(full, *map(stretched, subsets), settings=QUICK)
    assert np.std(cleaned.clean - dense) < 0.8 * np.std(full - dense)
    assert cleaned.clean.max() == pytest.approx(dense.max(), rel=0.2)


def test_folders_of_pictures_are_cleaned_under_their_own_names(tmp_path, stacks, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, stack in zip(("full", "one", "two"), stacks[1:], strict=True):
        (tmp_path / name).mkdir()
        for number, picture in zip((9, 10), stretched(stack), strict=True):
            Image.fromarray(picture).save(f"{name}/{name}_{number}.png")
    command = ["clean-pictures", "full", "one", "two", "--set", "zs_a2a.steps=5"]
    assert "Wrote 2 cleaned pictures" in CliRunner().invoke(app, command).output
    for number, direct in zip((9, 10), stacks[1], strict=True):
        with Image.open(f"cleaned/full_{number}.png") as picture:
            assert np.corrcoef(np.ravel(picture), direct.ravel())[0, 1] > 0.8
    assert "--force" in str(CliRunner().invoke(app, command).exception)
    assert "lies among" in str(CliRunner().invoke(app, [*command, "--out", "full", "--force"]).exception)
    assert "only pictures" in str(CliRunner().invoke(app, ["inspect", "full"]).exception)
    assert "clean-pictures" in CliRunner().invoke(app, ["inspect", "full/full_9.png"]).output


def test_pat_adn_needs_no_subsets(tmp_path, stacks):
    np.save(tmp_path / "stack.npy", stacks[1])
    options = ["--method", "pat-adn", "--set", "pat_adn.checkpoint=ring16-demo", "--out", str(tmp_path / "out")]
    assert "may invent" in CliRunner().invoke(app, ["clean-pictures", str(tmp_path / "stack.npy"), *options]).output
    assert tifffile.imread(tmp_path / "out/stack.npy.tif").shape == stacks[1].shape


@pytest.mark.parametrize(
    ("subsets", "method", "message"),
    [
        (lambda first, second: (), "zs-a2a", "two subsets"),
        (lambda first, second: (first, first), "zs-a2a", "are the same"),
        (lambda first, second: (first, second[:1]), "zs-a2a", "same slices"),
        (lambda first, second: (first, second[::-1, ::-1]), "zs-a2a", "do not resemble"),
        (lambda first, second: (first, second * np.nan), "zs-a2a", "NaN"),
        (lambda first, second: (first, second), "peel", "needs raw traces"),
    ],
)
def test_stacks_that_cannot_be_cleaned_say_why(stacks, subsets, method, message):
    with pytest.raises(PaTuiError, match=message):
        pa_tui.clean_pictures(stacks[1], *subsets(*stacks[2:]), settings={"method": method})
