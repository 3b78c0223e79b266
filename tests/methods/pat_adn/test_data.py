import shutil

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
from PIL import Image

from pa_tui.acquisition.pictures import read_images
from pa_tui.errors import PaTuiError, ScanError
from pa_tui.methods.pat_adn.card import Purpose
from pa_tui.methods.pat_adn.training import dataset
from pa_tui.progress import ignore
from pa_tui.simulate import Scene, write_scan

STACK = np.random.default_rng(0).integers(1, 60_000, (5, 18, 20)).astype(np.uint16)
CPU = torch.device("cpu")


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def append_pages(path):
    for page in STACK:
        tifffile.imwrite(path, page, append=True)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, STACK)),
        ("a.npz", lambda path: np.savez(path, images=STACK, pixel=0.1)),
        ("a.TIF", lambda path: tifffile.imwrite(path, STACK)),
        ("pages.tiff", append_pages),
        ("colour.tif", lambda path: tifffile.imwrite(path, STACK[..., None].repeat(3, -1), photometric="rgb")),
        ("a.mat", lambda path: scipy.io.savemat(path, {"images": STACK.transpose(1, 2, 0), "x": np.arange(20)})),
        ("v73.mat", lambda path: write_hdf5(path, images=STACK.transpose(0, 2, 1))),
        ("a.h5", lambda path: write_hdf5(path, **{"group/images": STACK, "x": np.arange(20)})),
    ],
)
def test_every_kind_of_stack_gives_the_same_images(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_array_equal(read_images(tmp_path / name), STACK)


def test_png_keeps_sixteen_bits_and_turns_colour_grey(tmp_path):
    grey = (STACK[0] // 256).astype(np.uint8)
    Image.fromarray(STACK[0]).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "colour.png")
    np.testing.assert_array_equal(read_images(tmp_path / "deep.png")[0], STACK[0])
    np.testing.assert_allclose(read_images(tmp_path / "colour.png")[0], grey, atol=1e-3)


def test_square_images_are_found_whichever_axis_stacks_them(tmp_path):
    squares = STACK[:, :, :18]
    np.save(tmp_path / "a.npy", squares.transpose(1, 2, 0))
    scipy.io.savemat(tmp_path / "a.mat", {"images": squares})
    for name in ("a.npy", "a.mat"):
        np.testing.assert_array_equal(read_images(tmp_path / name), squares)


def test_a_file_of_several_arrays_asks_which(tmp_path):
    write_hdf5(tmp_path / "a.h5", sparse=STACK[:2], full=STACK)
    with pytest.raises(ScanError, match=r"a\.h5.*full, sparse.*--variable"):
        read_images(tmp_path / "a.h5")
    assert len(read_images(tmp_path / "a.h5", "sparse")) == 2


@pytest.mark.parametrize("suffix", ["png", "tif", "npy", "npz", "mat", "h5"])
@pytest.mark.parametrize("content", [b"", b"not an image, only some words\n" * 9])
def test_a_damaged_file_is_named(tmp_path, suffix, content):
    (tmp_path / f"bad.{suffix}").write_bytes(content)
    with pytest.raises(ScanError, match=f"bad.{suffix}"):
        read_images(tmp_path / f"bad.{suffix}")


@pytest.mark.parametrize(("values", "cause"), [(STACK * np.nan, "NaN"), (STACK[0, :4], "shape"), (STACK * 1j, "real")])
def test_unusable_values_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(ScanError, match=cause):
        read_images(tmp_path / "a.npy")


def test_images_are_held_out_in_whole_files_and_pairs_must_match(tmp_path):
    folders = tmp_path / "sparse", tmp_path / "full"
    for folder, files in zip(folders, (3, 1), strict=True):
        folder.mkdir()
        (folder / "._0.npy").touch()
        for index in range(files):
            np.save(folder / f"{index}.npy", STACK)
    data = dataset.from_images(folders, Purpose(), False, None, ignore)
    assert [len(side) for side in (data.sparse, data.held_sparse, data.full, data.held_full)] == [10, 5, 4, 1]
    assert data.crop_shape(256) == (16, 20)
    with pytest.raises(PaTuiError, match="--paired needs the same file names"):
        dataset.from_images(folders, Purpose(), True, None, ignore)


def test_each_scan_serves_one_side_alone(full_scans, settings_with):
    data = dataset.from_scans(full_scans, 8, settings_with(), CPU, ignore)
    assert [len(side) for side in (data.sparse, data.full, data.held_sparse, data.held_full)] == [7, 7, 2, 2]
    assert str(data.purpose) == "8 views, ring of 8 mm, hilbert filter, 0.1 mm pixels"
    streaks = [torch.stack(side).float().mean() for side in (data.sparse, data.full)]
    assert streaks[0] > 1.3 * streaks[1]


def test_scans_that_cannot_be_trained_on_are_refused(tmp_path, full_scans, settings_with):
    with pytest.raises(PaTuiError, match="48 detectors, too few"):
        dataset.from_scans(full_scans, 32, settings_with(), CPU, ignore)
    for name in ("scan0.hdf5", "scan1.hdf5"):
        shutil.copy(full_scans / name, tmp_path)
    with pytest.raises(PaTuiError, match="3 or more"):
        dataset.from_scans(tmp_path, 8, settings_with(), CPU, ignore)
    write_scan(tmp_path / "other.hdf5", Scene(phantom="discs", array="ring", detectors=48, size=32, radius_mm=12))
    with pytest.raises(PaTuiError, match=r"other\.hdf5.*another array"):
        dataset.from_scans(tmp_path, 8, settings_with(), CPU, ignore)
