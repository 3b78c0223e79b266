import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pa_tui
from pa_tui.analysis import layers as layers_module
from pa_tui.analysis.spectra import read_spectra
from pa_tui.errors import AnalysisError
from tests.support.stacks import PRAHL, blood, layers_of

FOUR = (700, 760, 800, 850)
DYE = {700: 0.3, 760: 0.8, 800: 1.0, 850: 0.15}


def spot(values, shape=(1, 12, 16)):
    """One frame, with those values by wavelength in one corner's voxels."""
    images = np.zeros((1, len(values), *shape))
    images[0, :, -1, 2:5, 3:8] = np.reshape(values, (-1, 1, 1))
    return images


@pytest.fixture
def dye(tmp_path):
    path = tmp_path / "dye.csv"
    path.write_text("wavelength_nm,ICG\n" + "".join(f"{nm},{value}\n" for nm, value in DYE.items()))
    return path


@given(st.floats(0, 1), st.floats(-15, 15), st.permutations(FOUR), st.integers(2, 4))
def test_blood_of_any_saturation_and_amplitude_is_read_at_any_wavelengths(so2, exponent, order, count):
    wavelengths, amount = order[:count], 10**exponent
    found = layers_of(spot(amount * blood(so2, wavelengths)), wavelengths).unmix(0)
    assert list(found) == ["Hb", "HbO2", "THb", "sO2"]
    assert found["sO2"][0, 3, 4] == pytest.approx(so2, abs=0.003)
    assert found["THb"][0, 3, 4] == pytest.approx(amount, rel=0.003)
    assert np.isnan(found["sO2"]).sum() == 12 * 16 - 15


def test_a_dye_is_told_from_the_blood_that_it_is_in(dye):
    images = spot(blood(0.7, FOUR) + 900 * np.array([*DYE.values()]))
    found = layers_of(images, FOUR, spectra=dye).unmix(0)
    assert (found["sO2"][0, 3, 4], found["ICG"][0, 3, 4]) == pytest.approx((0.7, 900), rel=0.003)
    assert abs(layers_of(images, FOUR).unmix(0)["sO2"][0, 3, 4] - 0.7) > 0.015


def test_a_users_haemoglobin_replaces_ours_and_wavelengths_can_be_left_out(tmp_path):
    (tmp_path / "own.csv").write_text("nm,hb,HBO2\n750,1400,520\n1064,100,900\n")
    own = layers_of(
        spot([0.25 * 1400 + 0.75 * 520, 0.25 * 100 + 0.75 * 900]), (750, 1064), spectra=tmp_path / "own.csv"
    )
    assert own.unmix(0)["sO2"][0, 3, 4] == pytest.approx(0.75, abs=1e-4)
    some = layers_of(spot([*blood(0.4, (700, 850)), np.nan]), (700, 850, 1064), wavelengths_nm=(700, 850))
    assert some.unmix(0)["sO2"][0, 3, 4] == pytest.approx(0.4, abs=0.003)


@pytest.mark.parametrize(
    ("wavelengths", "settings", "message"),
    [
        ((800,), {}, "take 2 wavelengths"),
        ((800, 800), {}, "take 2 wavelengths"),
        ((798, 802), {}, "798 and 802 nm cannot separate Hb and HbO2"),
        ((850, 900), {}, "cannot separate"),
        ((None, None), {}, "signal.wavelengths_nm"),
        ((750, 1064), {}, "Hb misses 1064 nm"),
        ((700, 850), {"wavelengths_nm": (700, 760)}, "asks for 760 nm"),
        ((700, 850), {"spectra": "dye"}, "Hb, HbO2 and ICG take 3 wavelengths"),
        ((700, 800, 900), {"spectra": "dye"}, r"ICG in .*dye.csv misses 900 nm"),
        ((700, 730, 850), {"spectra": "dye"}, "misses 730 nm: it has nothing between 700 and 760"),
        (FOUR, {"spectra": "missing.csv"}, "missing.csv cannot be read"),
    ],
)
def test_what_cannot_be_unmixed_is_refused_with_its_cause(dye, wavelengths, settings, message):
    settings = {key: dye if value == "dye" else value for key, value in settings.items()}
    with pytest.raises(AnalysisError, match=f"the scan cannot be unmixed: .*{message}"):
        layers_of(spot([1] * len(wavelengths)), wavelengths, **settings).unmix(0)


def test_a_spectrum_that_is_a_mixture_of_the_others_is_refused(tmp_path):
    (tmp_path / "twin.csv").write_text("".join(f"{nm},{2 * PRAHL[nm][0]}\n" for nm in FOUR))
    assert "cannot separate Hb and twin" in layers_of(spot([1] * 4), FOUR, spectra=tmp_path / "twin.csv").refusal


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_a_lifted_background_are_masked_and_a_faint_vessel_is_not(seed):
    noise = np.random.default_rng(seed).normal(size=(1, 2, 1, 128, 128))
    assert np.isnan(layers_of(noise, (700, 850)).unmix(0)["sO2"]).mean() > 0.999
    amounts = np.full((128, 128), 0.4)
    amounts[10:14], amounts[50:54] = 1.4, 0.65
    images = 5 * noise + blood(0.8, (700, 850))[:, None, None, None] * amounts
    assert np.array_equal(~np.isnan(layers_of(images, (700, 850)).unmix(0)["sO2"][0]), amounts > 0.4)


def test_a_bolus_does_not_mask_the_blood_and_a_missed_pulse_gives_no_number():
    frames = spot(blood(0.8, FOUR)).repeat(5, 0)
    frames[2:, :, 0, 8:, 10:] = 50 * frames.max()
    frames[1, 1] = 0
    layers = layers_of(frames, FOUR)
    found = [layers.unmix(frame)["sO2"][0, 3, 4] for frame in range(5)]
    assert found == pytest.approx([0.8, np.nan, 0.8, 0.8, 0.8], abs=0.003, nan_ok=True)


def test_a_projection_shows_the_saturation_of_its_brightest_voxel(monkeypatch):
    monkeypatch.setattr(layers_module, "SLAB_VALUES", 200)
    images = np.zeros((1, 2, 7, 6, 5))
    for place, amount, so2 in (((1, 2, 3), 1, 0.9), ((5, 2, 3), 2, 0.3), ((1, 4, 3), 0.8, 0.6)):
        images[0, :, *place] = amount * blood(so2, (700, 850))
    found = layers_of(images, (700, 850)).projections(0)
    seen = found["xy"]["sO2"][2, 3], found["xz"]["sO2"][1, 3], found["yz"]["sO2"][1, 4], found["xy"]["HbO2"][2, 3]
    assert seen == pytest.approx((0.3, 0.9, 0.6, 0.9), abs=0.003)
    assert [found[view]["THb"].shape for view in ("xy", "xz", "yz")] == [(6, 5), (7, 5), (7, 6)]


@pytest.mark.parametrize(
    "text",
    [
        "wavelength_nm,ICG\n700,0.5\n750,1.25\n",
        "\ufeffDye, batch 7\r\n\r\nWavelength (nm);ICG\r\n750;1,25\r\n\r\n700;0,5\r\n",
        "Dye, batch 7\nWavelength,ICG\nnm,1/cm\n700,0.5\n750,1.25\nWavelengths are within 1 nm\n",
        "ICG\tlambda\n0.5\t700\n1.25\t750\n",
        ",nm,ICG\n0,700,0.5\n1,750,1.25\n",
        "wavelength,700,750\nICG,0.5,1.25\n",
        "# no header\n700 0.5\n750 1.25\n700 0.5\n",
    ],
)
def test_a_spectrum_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "ICG.csv").write_text(text)
    (spectrum,) = read_spectra(tmp_path / "ICG.csv")
    assert (spectrum.name, *spectrum.at([700, 720, 750])) == ("ICG", 0.5, pytest.approx(0.8), 1.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("700\n750\n", "only one column"),
        ("700,1,2\n750,3,4\n", "without names"),
        ("nm,a\n700,1\n700,2\n", "700 nm twice"),
        ("nm,a\n700,1\n720,n/a\n750,2\n", "line 3"),
        ("nm,a\n700,1\n750,nan\n", "not numbers"),
        ("nm,sO2\n700,1\n750,2\n", 'another layer is named "sO2"'),
    ],
)
def test_a_damaged_spectrum_is_named(tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    refusal = layers_of(spot([1] * 4), FOUR, spectra=tmp_path / "bad.csv").refusal
    assert "bad.csv" in refusal and message in refusal and "input." not in refusal


def test_the_mouse_is_as_saturated_as_patatos_own_images_say(real_data, tmp_path):
    path = real_data / "mouse_patato" / "test_data.hdf5"
    with h5py.File(path) as file:
        stored = file["recons/Reference Backprojection/0"][0, :, 0]
    hb, hbo2 = np.tensordot(np.linalg.inv([PRAHL[700], PRAHL[730]]), stored, 1)
    grid = {"grid.fov_mm": [-12.525, 12.525, -12.525, 12.525, 0, 0], "grid.spacing_mm": 24.975 / 332}
    ours = pa_tui.process(path, tmp_path, {"method": "ubp", "metrics.self_check": 0, **grid}).unmix()["sO2"][0]
    for share in (0.3, 0.5):
        bright = stored[0] > share * stored[0].max()
        assert np.nanmedian(ours[bright]) == pytest.approx(np.median((hbo2 / (hb + hbo2))[bright]), abs=0.02)
        assert np.isnan(ours[bright]).mean() < 0.05
    assert np.isnan(ours[:40, :40]).all()  # water
