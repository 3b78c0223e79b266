import h5py
import numpy as np
import pytest
from scipy import ndimage

from pa_tui.analysis.motion import measure_motion
from pa_tui.errors import AnalysisError
from tests.support.stacks import stack_of


def motion_of(frames):
    frames = np.asarray(frames)
    return measure_motion([("xy", stack_of(frames.reshape(len(frames), -1, 1, *frames.shape[-2:])))])


def dots(seed, size=96):
    rng, image = np.random.default_rng(seed), np.zeros((size, size))
    image[*rng.integers(12, size - 12, (2, 8))] = rng.uniform(0.4, 1, 8)
    return ndimage.gaussian_filter(image, 1.5) * 14


def noisy(frames, level, seed=0):
    return frames + np.random.default_rng(seed).normal(0, level, np.shape(frames))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("voxels", [0.6, 2, 12])
def test_every_displaced_frame_is_flagged_and_no_other(seed, voxels):
    moved = np.random.default_rng(seed).permutation(np.arange(60) < 22)
    image = dots(seed)
    shifted = ndimage.shift(image, voxels * np.array([np.cos(seed), np.sin(seed)]))
    motion = motion_of(noisy([shifted if each else image for each in moved], 0.02, seed))
    assert np.array_equal(motion.moved, moved)
    if voxels < 3:
        assert motion.shift_mm[moved] == pytest.approx(voxels / 10, rel=0.3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("start", [4, 16])
def test_a_wash_in_and_a_flickering_laser_are_not_motion(seed, noise, start):
    image, rng = dots(seed), np.random.default_rng(seed)
    dye = image * (np.arange(96) < 48) + 0.5 * dots(seed + 10)
    frames = [(image + dye * np.clip((frame - start) / 4, 0, 1)) * rng.uniform(0.8, 1.2) for frame in range(24)]
    assert not motion_of(noisy(frames, noise)).moved.any()


def test_a_breath_in_one_wavelength_a_swelling_and_a_missed_pulse_are_flagged():
    image = dots(1)
    frames = np.tile(image, (12, 2, 1, 1))
    frames[2, 1] = np.roll(image, 2, 0)
    frames[5] = ndimage.affine_transform(image, [0.96, 0.96], 48 * 0.04)
    frames[9, 0] = 0
    assert np.flatnonzero(motion_of(noisy(frames, 0.01)).moved).tolist() == [2, 5, 9]


def test_a_drift_is_not_passed_off_as_a_few_still_frames():
    assert "too many to trust" in motion_of([ndimage.shift(dots(0), (0.4 * frame, 0)) for frame in range(20)]).summary


def test_too_few_frames_are_refused_and_blank_ones_are_still():
    with pytest.raises(AnalysisError, match="too few frames"):
        motion_of([dots(0)] * 2)
    assert not motion_of(np.zeros((5, 8, 3))).moved.any()


def test_a_measured_mouse_that_breathes_through_a_change_of_contrast(real_data):
    with h5py.File(real_data / "mouse_patato" / "test_data.hdf5") as file:
        before, after = file["recons/Reference Backprojection/0"][0, :, 0]
    y, x = np.indices(before.shape)
    belly = np.exp(-((y - 120) ** 2 + (x - 170) ** 2) / (2 * 60**2))  # only this part moves, by up to 3 voxels
    moved = np.arange(30) % 5 == 3
    frames = [
        ndimage.map_coordinates(after if frame > 17 else before, [y + 3 * belly * moved[frame], x], mode="nearest")
        for frame in range(30)
    ]
    assert np.array_equal(motion_of(noisy(frames, 0.03 * before.max())).moved, moved)
