"""Energies, gains, impulse responses, wavelengths and times."""

from base64 import b64encode

import numpy as np
import pytest
from scipy.ndimage import convolve1d

from pa_tui.acquisition import fingerprint
from pa_tui.errors import ScanError
from tests.acquisition.imaging import direct_image
from tests.support import writers as write
from tests.support.writers import BARE, GRID, TRACES, understand

UBP = GRID | {"signal.filter": "ubp"}
RINGING = np.pad([0.2, 1, 0.5, -0.4, -0.3, 0.1], (103, 91))  # late by four samples
DELTA = np.eye(200)[100]


def amplitudes(scan):
    return np.array([np.ptp(scan.read_frame(frame), axis=(1, 2)) for frame in range(scan.frames)]) / np.ptp(TRACES)


def shots(energy):
    """IPASC's (detectors, samples, wavelengths, frames), from energies of (frames, wavelengths)."""
    return TRACES[..., None, None] * np.transpose(energy)


def test_a_square_table_of_energies_is_frames_by_wavelengths(tmp_path):
    energy = np.array([[1, 2], [3, 4.0]])
    scan = understand(write.ipasc(tmp_path / "a.h5", shots(energy), pulse_energy=energy))
    assert amplitudes(scan) == pytest.approx(1)
    assert fingerprint(scan) == "f6acc368449b45b98981b7f46e8e73b2"  # as results of version 0.1 have it


@pytest.mark.parametrize("bad", [0, np.nan, -1])
@pytest.mark.parametrize("shape", [(10, 2), (1, 20)])
def test_one_bad_energy_is_estimated_from_the_others(tmp_path, bad, shape):
    energy = np.ones(shape) * np.arange(2, 2 + shape[1])
    listed = energy.copy()
    listed.flat[7] = bad
    scan = understand(write.ipasc(tmp_path / "a.h5", shots(energy), pulse_energy=listed))
    assert amplitudes(scan) == pytest.approx(1)
    assert scan.flags == ("1 of 20 pulse energies invalid: estimated from the others",)


def test_itheras_power_comes_before_its_correction_factor(tmp_path):
    scan = understand(write.ithera(tmp_path / "Scan_1", power=[4], factor=2))
    assert amplitudes(scan) == pytest.approx(1 / 4)
    assert fingerprint(scan) == "9783e8b319be1fd9133ec95d45cd6801"
    assert amplitudes(understand(write.ithera(tmp_path / "Scan_2", power=[0], factor=2))) == pytest.approx(1 / 2)


def test_ipascs_gains_are_divided_out(tmp_path):
    element, time = np.random.default_rng(0).uniform(0.5, 2, (48, 1)), np.linspace(1, 8, 200)
    gains = {"overall_gain": 3.0, "element_dependent_gain": element, "time_gain_compensation": time}
    path = write.ipasc(tmp_path / "a.h5", 3 * element * time * TRACES + 2048, **gains)
    truth = direct_image(understand(write.ipasc(tmp_path / "b.h5"), UBP))
    np.testing.assert_allclose(direct_image(understand(path, UBP)), truth, atol=1e-3 * truth.max())
    assert direct_image(understand(path, UBP | {"signal.undo_gains": False})).max() > 10 * truth.max()


def test_gains_that_do_not_fit_are_flagged_and_placeholders_are_not(tmp_path):
    scan = understand(write.ipasc(tmp_path / "a.h5", element_dependent_gain=[1, 2.0], time_gain_compensation=[]))
    assert scan.flags == ("the file's element gain does not fit its data, and is not corrected",)
    assert amplitudes(scan) == pytest.approx(1)


def in_patato(path, traces, response):
    return write.patato(path.with_suffix(".h5"), traces[None, None], irf=response)


def in_irf_file(path, traces, response):
    write.binary(write.ithera(path, traces[None]) / "any.irf", response + 1000 * np.eye(200)[0])
    return path


def in_xml(path, traces, response):
    xml = next(write.ithera(path, traces[None]).glob("*.msot"))
    element = f"<ImpulseResponse>{b64encode(response.tobytes()).decode()}</ImpulseResponse>"
    xml.write_text(xml.read_text().replace("<ScanNode>", f"<ScanNode>{element}"))
    return path


@pytest.mark.parametrize("writer", [in_patato, in_irf_file, in_xml])
def test_the_impulse_response_is_deconvolved(tmp_path, writer):
    truth = direct_image(understand(in_patato(tmp_path / "ideal", TRACES, DELTA), UBP))
    path = writer(tmp_path / "Scan_1", convolve1d(TRACES, RINGING, mode="constant"), RINGING)
    np.testing.assert_allclose(direct_image(understand(path, UBP)), truth, atol=0.02 * truth.max())
    blurred = direct_image(understand(path, UBP | {"signal.deconvolve": False}))
    assert np.abs(blurred - truth).max() > truth.max() / 2


@pytest.mark.parametrize(("response", "flags"), [(np.ones(200), 0), (np.zeros(200), 0), (DELTA * np.nan, 1)])
def test_an_unusable_impulse_response_is_left_out(tmp_path, response, flags):
    scan = understand(in_patato(tmp_path / "a", TRACES, response))
    assert (scan.impulse_response, len(scan.flags)) == (None, flags)


def test_the_receivers_phase_is_turned_back(tmp_path):
    path = write.ipasc(tmp_path / "a.h5")
    turned = direct_image(understand(path, GRID | {"signal.filter": "none", "signal.phase_deg": 90}))
    np.testing.assert_allclose(turned, direct_image(understand(path, GRID | {"signal.filter": "hilbert"})), atol=1e-2)


@pytest.mark.parametrize(
    "writer",
    [
        lambda p: write.ipasc(p / "a.h5", shots(np.ones((3, 2))), measurement_timestamps=[50, 50.2, 50.4]),
        lambda p: write.patato(p / "a.h5", shots(np.ones((3, 2))).T.swapaxes(2, 3), timestamp=6e10 + np.arange(6) / 10),
        lambda p: write.ithera(p / "Scan_1", np.stack([TRACES] * 6), (700, 800)),
    ],
)
def test_frames_keep_their_times(tmp_path, writer):
    path = writer(tmp_path)
    assert understand(path).frame_times_s == pytest.approx([0, 0.2, 0.4], abs=1e-4)
    assert understand(path, {"input.average_frames": 2}).frame_times_s == pytest.approx([0.1], abs=1e-4)


def test_settings_supply_what_a_bare_file_lacks(tmp_path):
    path = write.npy(tmp_path / "a.npy", np.array([[2, 4]] * 3)[..., None, None] * TRACES)
    settings = BARE | {"input.axes": "frame,wavelength,detector,time"}
    assert understand(path, settings).frame_times_s is None
    given = {"signal.wavelengths_nm": "700,850", "signal.pulse_energies": [2, 4], "signal.frame_interval_s": 0.5}
    scan = understand(path, settings | given)
    assert (scan.wavelengths_nm, scan.frame_times_s.tolist(), scan.flags) == ((700, 850), [0, 0.5, 1], ())
    assert amplitudes(scan) == pytest.approx(1)
    for key, value in {"signal.wavelengths_nm": 700, "signal.pulse_energies": [1, 2, 3, 4]}.items():
        with pytest.raises(ScanError, match=key):
            understand(path, settings | {key: value})
