import numpy as np
import pytest
import torch
from scipy.signal import hilbert

from pa_tui.geometry.grid import Grid
from pa_tui.geometry.layout import Layout
from pa_tui.recon.filters import filter_traces

RATE = 40e6
TIME = np.arange(2030) / RATE


def filtered(trace, kind, band=None, delay=0.0):
    layout = Layout(np.zeros((1, 3)), np.ones((1, 3)), RATE, 1500, delay, Grid.from_fov([0] * 6, 1e-4))
    return filter_traces(torch.tensor(trace[None], dtype=torch.float32), layout, kind, band)[0].numpy()


def burst(frequency):
    return np.sin(2 * np.pi * frequency * TIME) * np.exp(-(((TIME - 25e-6) / 3e-6) ** 2))


@pytest.mark.parametrize("delay", [0, 12e-6])
def test_the_ubp_filter_counts_time_from_the_pulse(delay):
    width, lag = 0.5e-6, TIME - 20e-6
    pulse = np.exp(-((lag / width) ** 2))
    expected = 2 * pulse + 2 * (TIME + delay) * 2 * lag / width**2 * pulse
    assert np.abs(filtered(pulse, "ubp", delay=delay) - expected).max() < 0.01 * expected.max()


def test_hilbert_is_the_imaginary_part_of_the_analytic_signal():
    assert np.allclose(filtered(burst(2e6), "hilbert"), hilbert(burst(2e6)).imag, atol=1e-3)


def test_the_band_pass_keeps_its_band_in_place_and_stops_the_rest():
    mixed = burst(0.25e6) + burst(3e6) + burst(19e6)
    assert np.allclose(filtered(mixed, "none", (1e6, 7e6)), burst(3e6), atol=0.03)


@pytest.mark.parametrize("kind", ["ubp", "hilbert", "none"])
def test_a_baseline_and_a_laser_spike_change_nothing(kind):
    measured = 1000 * burst(2e6) + 35_000
    measured[:16] = 65_535
    expected = filtered(1000 * burst(2e6), kind)
    assert np.abs(filtered(measured, kind) - expected).max() < 1e-3 * expected.max()


@pytest.mark.parametrize("delay", [0, 5e-6])
def test_a_slow_swell_leaves_no_line_where_the_record_starts_or_ends(delay):
    swell = np.cos(np.pi * TIME / TIME[-1])
    assert np.abs(filtered(swell, "none", (3e6, 8e6), delay)).max() < 1e-3


def test_a_record_that_starts_after_the_spike_keeps_its_first_samples():
    trace = np.zeros(2030)
    trace[3] = 1
    assert filtered(trace, "none", delay=5e-6)[3] == 1


def test_a_gpu_undoes_the_receiver_as_the_cpu_does(cuda):
    rng, layout = np.random.default_rng(0), Layout(np.zeros((2, 3)), np.zeros((2, 3)), 40e6, 1500, 0, None)
    raw = torch.tensor(rng.normal(size=(2, 200)), dtype=torch.float32)
    receiver = {"phase": 0.7, "impulse_response": rng.normal(size=9), "time_factors": rng.random(200, np.float32)}
    on_gpu = filter_traces(raw.to(cuda), layout, "ubp", None, **receiver).cpu()
    torch.testing.assert_close(on_gpu, filter_traces(raw, layout, "ubp", None, **receiver), atol=1e-2, rtol=1e-3)
