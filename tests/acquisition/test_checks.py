import numpy as np
import pytest

from pa_tui.acquisition.checks import check_frame, describe
from pa_tui.geometry import arrays
from tests.support.writers import TRACES, waves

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
