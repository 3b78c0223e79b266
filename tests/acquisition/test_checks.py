import numpy as np
import pytest

from pa_tui.acquisition.checks import check_frame, describe
from pa_tui.errors import ScanError
from pa_tui.geometry import arrays
from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.pipeline.batches import read_batches
from tests.support.writers import GRID, RATE, SPEED, TRACES, ipasc, understand, waves

pytestmark = pytest.mark.filterwarnings("error")


def measured(seed=0, noise=20):
    """Counts with a baseline per channel, noise and a saturating laser spike."""
    rng = np.random.default_rng(seed)
    traces = (TRACES + rng.uniform(3000, 5000, (48, 1)) + rng.normal(0, noise, TRACES.shape)).round()
    traces[:, :8] = 65535
    return traces[None].astype("f4")


@pytest.mark.parametrize(
    "traces",
    [
        TRACES[None],
        TRACES[None].clip(0),
        TRACES[None] * 1e-20,
        waves(arrays.linear(48, 3e-4), {(-6.0, 0, 1.5): 1})[None],
        (measured() / 40).round(),
        *(measured(seed, noise) for seed, noise in enumerate([0.3, 20, 2000])),
    ],
)
def test_healthy_scans_raise_no_flag(traces):
    check = check_frame(traces.astype("f4"))
    assert describe([check]) == []
    assert check.usable.all()


def test_each_fault_is_found_on_its_own_channel():
    rng, traces = np.random.default_rng(1), np.concatenate([measured(0), measured(1)])
    traces[:, 3] = 0
    traces[:, 4, 8:] = 4000 + rng.normal(0, 20, 192)
    traces[1, 9, 100], traces[0, 10, 0] = np.nan, np.inf
    traces[0, 20, 8:] = traces[0, 20, 8:].clip(None, np.median(traces[0, 20]) + 200)
    traces[1, 30] += rng.normal(0, 400, 200)
    check = check_frame(traces)
    assert np.flatnonzero(~check.usable).tolist() == [3, 4, 9, 10]
    assert describe([check, check_frame(measured())], np.arange(48) + 100) == [
        "2 dead channels (103, 104)",
        "2 non-finite channels (109, 110)",
        "1 clipped channel (120)",
        "1 noisy channel (130)",
    ]


def test_unused_channels_are_dead_even_as_a_majority():
    traces = np.where(np.arange(48)[:, None] % 4, 0, measured())
    assert np.flatnonzero(check_frame(traces).usable).tolist() == list(range(0, 48, 4))


def test_empty_frames_and_wavelengths():
    flat = np.full((1, 48, 200), 2048, "f4")
    assert describe([check_frame(flat)]) == ["empty frame"]
    assert describe([check_frame(flat), check_frame(measured())]) == ["1 of 2 frames empty"]
    assert describe([check_frame(np.concatenate([flat, measured()]))]) == ["1 empty wavelength"]


RING = arrays.ring(64, 0.02)
SIGNALS = waves(RING, samples=450)


def layout_of(positions=RING, fov=(-0.0125, 0.0125, -0.0125, 0.0125, 0, 0)):
    return Layout(positions, positions, RATE, SPEED, 0, Grid.from_fov(fov, 2e-4))


def with_noise(traces, noise=5, seed=0):
    return (traces + np.random.default_rng(seed).normal(2000, noise, traces.shape)).round()[None].astype("f4")


@pytest.mark.parametrize("count", [1, 32, 33, 48, 60])
@pytest.mark.parametrize("noise", [0.3, 5, 15])
def test_any_share_of_channels_that_hold_only_noise_is_dead(count, noise):
    check = check_frame(with_noise(SIGNALS * (np.arange(64) >= count)[:, None], noise), layout_of())
    assert np.flatnonzero(check.dead).tolist() == list(range(count))
    assert [flag.code for flag in describe([check])] == ["dead"]


def test_a_burst_in_two_channels_does_not_condemn_a_faint_scan():
    traces = with_noise(SIGNALS, 1000)
    traces[0, :2, 250] = 60000
    check = check_frame(traces, layout_of())
    assert check.usable.all()
    assert "all but 2 of the channels hold only noise" in describe([check])


@pytest.mark.parametrize("spike", [slice(0, 16), slice(42, 60), slice(67, 82), slice(140, 150)])
@pytest.mark.parametrize("saturates", [True, False])
def test_a_trigger_spike_neither_hides_dead_channels_nor_counts_as_clipping(spike, saturates):
    traces = with_noise(SIGNALS * (np.arange(64) >= 18)[:, None])
    gains = np.random.default_rng(1).uniform(0.3, 1, (64, 1))
    traces[0, :, :8] = 0
    traces[0, :, spike] = 4095 if saturates else 2000 + 1500 * gains * np.cos(np.arange(spike.stop - spike.start))
    assert describe([check_frame(traces, layout_of())]) == ["18 dead channels (0, 1, 2, 3, 4, 5, ...)"]


def test_what_lies_outside_the_images_samples_is_not_judged():
    traces = with_noise(SIGNALS * (np.arange(64) >= 3)[:, None])
    traces[0, :, 440:] = traces[0, 20:30, 150:160] = 4095
    small = layout_of(fov=(-0.003, 0.003, -0.003, 0.003, 0, 0))
    assert describe([check_frame(traces, small)]) == ["3 dead channels (0, 1, 2)"]


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("depth", [2.0, 6.0, 9.0, 14.0])
def test_a_grid_beside_the_object_kills_no_channel(noise, depth):
    line = arrays.linear(64, 3e-4)
    traces = with_noise(waves(line, {(-4.0, 0, depth): 1}, 450), noise)
    assert describe([check_frame(traces, layout_of(line, (-1e-3, 1e-3, 0, 0, 4e-3, 5e-3)))]) == []


@pytest.mark.parametrize("noise", [0, 0.2, 20])
@pytest.mark.parametrize("x", [0.0, 1.5])
def test_sound_that_reaches_a_small_array_all_at_once_is_not_pickup(noise, x):
    matrix = arrays.planar(8, 8, 2e-4, 2e-4)
    traces = with_noise(waves(matrix, {(x, 0, 4.0): 0.1}, 450), noise)
    assert describe([check_frame(traces, layout_of(matrix, (-1e-3, 1e-3, -1e-3, 1e-3, 0, 0.02)))]) == []


def test_signals_that_fade_into_the_noise_are_not_dead():
    fading = SIGNALS * np.exp(-np.arange(64) / 6)[:, None]
    assert describe([check_frame(with_noise(fading), layout_of())]) == []


def test_interleaved_channels_are_flagged():
    row_by_row = np.lexsort(RING.round(6).T)
    assert describe([check_frame(with_noise(SIGNALS), layout_of(), last=True)]) == []
    for order in (row_by_row, np.arange(64).reshape(2, 32).T.ravel()):
        flags = describe([check_frame(with_noise(SIGNALS[order]), layout_of(), last=True)])
        assert [flag.code for flag in flags] == ["channel_order"]


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("value", [0, 2048, np.nan])
def test_a_scan_with_no_signal_fails(tmp_path, frames, value):
    scan = understand(ipasc(tmp_path / "a.h5", np.full((48, 200, 1, frames), value)))
    with pytest.raises(ScanError, match=r"a\.h5: no channel holds usable samples"):
        list(read_batches(scan))


@pytest.mark.parametrize(("working", "order"), [(48, [0, 3, 1, 2]), (2, [2, 3, 1, 0])])
def test_methods_do_not_learn_from_a_first_frame_with_few_channels(tmp_path, working, order, monkeypatch):
    monkeypatch.setattr("pa_tui.pipeline.batches.BATCH_VALUES", 2 * TRACES.size)
    frames = np.stack([TRACES * (np.arange(48) < working)[:, None], *[TRACES] * 3], -1)[:, :, None]
    batches = list(read_batches(understand(ipasc(tmp_path / "a.h5", frames), GRID)))
    assert [frame for shots in batches for frame, _ in shots.places] == order
    assert batches[0].usable.all()
