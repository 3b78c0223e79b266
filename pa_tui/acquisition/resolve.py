"""Combining a file's metadata with the settings into an `Acquisition`."""

from functools import partial
from math import radians
from pathlib import Path

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.axes import Expected, name_axes
from pa_tui.acquisition.coordinates import as_positions, read_positions
from pa_tui.acquisition.corrections import gain_factors, impulse_response, pulse_factors
from pa_tui.acquisition.detectors import calibrated, choose_positions, kept_elements, mapped_channels
from pa_tui.acquisition.field import choose_fov, make_grid, usual_spacing
from pa_tui.acquisition.frames import FrameReader, digest, first_traces, ordered_shape
from pa_tui.acquisition.limits import check_plausible, check_size
from pa_tui.acquisition.model import Acquisition, Origin, Recording
from pa_tui.acquisition.order import in_mask_order
from pa_tui.acquisition.side import focus_on_each_side
from pa_tui.acquisition.times import frame_times
from pa_tui.config import Settings
from pa_tui.config.scan import ArraySettings, InputSettings
from pa_tui.errors import ScanError
from pa_tui.geometry.body import Body
from pa_tui.geometry.layout import Layout
from pa_tui.geometry.surface import Surface, fit_surface, weighted_normals

ASSUMED_SPEED = 1500.0
# For a linear probe with a clinical band. At this f-number a point is as wide as it is deep. Under 1.2, simulated rods
# break up where the speed is 3 % off, and higher ones only widen them. Long waves need every angle, so they get none.
USUAL_F_NUMBER, CLINICAL_FROM_HZ = 1.2, 1e6
SMALLEST_Z_STEP = 5e-6  # m; less is the stage's jitter


def resolve(
    source: Path, recording: Recording, settings: Settings, weigh: bool, listed: np.ndarray | None = None
) -> Acquisition:
    """`listed` are detector positions in metres, which take the place of any other geometry."""
    account, array = Account(list(recording.flags)), settings.array
    if listed is not None:
        listed = as_positions(listed)
    elif array.positions:
        listed = read_positions(array.positions, array)
    _require_basics(recording, settings, listed is not None)
    timing = Account([], account.origins)  # its flags follow those about the axes and the geometry
    rate, speed, delay = _timing(recording, settings, timing)
    axes = _axes(recording, settings, listed, (speed / rate, delay * speed), account)
    frames, wavelengths, recorded, samples = ordered_shape(recording.data.shape, axes)
    check_size(frames, wavelengths, recorded, samples)

    channels = mapped_channels(settings.input, recorded)
    columns = _columns(recording, axes, array)
    positions = choose_positions(recording, array, listed, len(channels), columns, account)
    account.flags += timing.flags
    if array.shape == "planar" and frames > 1 and not np.ptp(positions[:, 1]):
        account.flag("one_row", 'the planar array has one row; a raster needs input.axes = "detector,detector,time"')

    def traces() -> np.ndarray:
        return first_traces(recording.data, axes)[channels]

    if recording.mask_cell is not None and not settings.input.channel_map:
        masked = in_mask_order(positions, recording.mask_cell, traces)
        if masked is not None:
            positions = masked
            account.flag("channel_order", "sensors assumed in a binary mask's order; --copy_sensor_mask confirms it")
    surface, reach = fit_surface(positions), (delay * speed, (delay + samples / rate) * speed)

    def focus() -> tuple[float, float]:
        return focus_on_each_side(traces(), positions, surface, speed / rate, delay * rate)

    fov, outward = choose_fov(recording, settings, positions, surface, reach, focus, account)
    band = _band(recording, settings, rate, account)
    clinical_band = band if band and band[0] >= CLINICAL_FROM_HZ and surface.kind == "line" else None
    spacing = account.choose("spacing", settings.grid.spacing_mm, None, "mm", 1e-3)
    shortest = (
        speed / min(clinical_band[1], rate / 2) if clinical_band else np.inf
    )  # its envelope needs the waves whole
    spacing = spacing or usual_spacing(fov, speed / rate, account.origins["grid"], shortest)
    groups, stack_z = _frame_groups(recording, settings.input, frames, fov[5] - fov[4] < 1.5 * spacing, account)
    grid = make_grid(fov, spacing, 1 if stack_z is None else len(stack_z))

    positions = calibrated(positions, surface, array)
    kept = kept_elements(settings.input, channels, recorded)
    positions, channels = positions[kept], channels[kept]
    if len(kept) < 3:
        account.flag("few_detectors", f"{len(kept)} detector{'s' * (len(kept) > 1)} cannot tell where a source is")
    in_plane = abs((grid.centre - surface.centre) @ surface.basis[2]) < spacing and grid.is_plane
    normals = weighted_normals(positions, grid.lattice(), in_plane, outward) if weigh else np.zeros_like(positions)
    signal = settings.signal
    by_pulse = pulse_factors(recording, signal, (frames, wavelengths), account)
    by_channel, by_sample = gain_factors(recording, signal, recorded, samples, account)
    times, first_timestamp = frame_times(recording, signal.frame_interval_s, (frames, wavelengths), account)
    account.note_origin("filter", signal.filter, recording.filter)
    account.note_origin("f_number", signal.f_number, None)
    f_number = USUAL_F_NUMBER * bool(clinical_band) if signal.f_number is None else signal.f_number
    body = None
    if signal.body_speed_of_sound and signal.body_outline:
        body = Body.from_setting(signal.body_speed_of_sound, signal.body_outline)
    named_axes = tuple(zip((name.replace("row", "detector") for name in axes), recording.data.shape, strict=True))
    return Acquisition(
        source=source,
        format=recording.format,
        layout=Layout(positions, normals, rate, speed, delay, grid, body=body, f_number=f_number),
        frames=len(groups),
        samples=samples,
        wavelengths_nm=_wavelengths(recording, signal.wavelengths_nm, wavelengths, account),
        read_frame=FrameReader(
            source, recording.data, axes, groups, channels, by_pulse, by_channel[channels] * signal.polarity
        ),
        filter=signal.filter or recording.filter or "ubp",
        phase=radians(signal.phase_deg),
        frame_times_s=None if times is None else times[groups].mean(1),
        first_timestamp_s=first_timestamp,
        time_factors=by_sample,
        impulse_response=impulse_response(recording, signal, account),
        band=band,
        stack_z=stack_z,
        origins=account.origins,
        flags=tuple(account.flags),
        channels=channels,
        axes=named_axes[::-1] if recording.data.column_major else named_axes,
        geometry=_describe(surface, outward),
        digest=partial(digest, source, recording),
    )


def _axes(
    recording: Recording, settings: Settings, listed: np.ndarray | None, sound: tuple[float, float], account: Account
) -> tuple[str, ...]:
    """Name the data's axes. `sound` is how far sound travels in one sample, and before the first sample."""
    array, known = settings.array, recording.positions if listed is None else listed
    curved = array.shape in ("ring", "arc", "sphere", "bowl")
    expected = Expected(
        len(settings.input.channel_map or ()) or array.elements or (None if known is None else len(known)),
        len(settings.signal.wavelengths_nm or ()),
        array.columns if array.shape == "planar" else None,
        ((array.radius_mm or 0) * 1e-3 - sound[1]) / sound[0] if curved else 0,
    )
    named = name_axes(recording, settings.input.axes, expected)
    axes, account.origins["axes"] = named.names, named.origin
    if named.doubt:
        account.flag("axes_assumed", f"{named.doubt}; input.axes confirms it")
    elif recording.axes and account.origins["axes"] == Origin.SETTING:
        pairs = zip(axes, recording.axes, recording.data.shape, strict=True)
        if any(ours != theirs and length > 1 for ours, theirs, length in pairs):
            account.flag("overridden", f"input.axes overrides the file's order ({', '.join(recording.axes)})")
    return axes


def _columns(recording: Recording, axes: tuple[str, ...], array: ArraySettings) -> int | None:
    """The detectors in each row, where the data's own shape gives them."""
    if "row" not in axes:
        return recording.columns
    columns = recording.data.shape[axes.index("detector")]
    if array.shape == "planar" and array.columns not in (None, columns):
        raise ScanError(f"array.columns is {array.columns}, but its x axis has {columns}. Remove array.columns.")
    return columns


def _require_basics(recording: Recording, settings: Settings, listed: bool) -> None:
    """Refuse a scan with no sampling rate or geometry, naming all that is missing so that one edit is enough."""
    missing = {}
    if recording.sampling_rate is None and settings.signal.sampling_rate_mhz is None:
        missing["sampling rate"] = "signal.sampling_rate_mhz"
    if recording.positions is None and not (settings.array.shape or listed):
        missing["geometry"] = "array.shape with array.radius_mm or array.pitch_mm, or array.positions with array.unit"
        if recording.mask_cell is not None:
            missing["geometry"] += " (better, simulate with --copy_sensor_mask, which stores the sensors in order)"
    if missing:
        shape = " x ".join(map(str, recording.data.listed_shape))
        raise ScanError(
            f"no {' and no '.join(missing)} for its {shape} values. Set {'; and '.join(missing.values())}. "
            "They go in config.toml (`pa-tui init` writes one), under a profile if other kinds of scan share it."
        )


def _timing(recording: Recording, settings: Settings, account: Account) -> tuple[float, float, float]:
    signal = settings.signal
    rate = account.choose("sampling_rate", signal.sampling_rate_mhz, recording.sampling_rate, "MHz", 1e6) or 0.0
    own = recording.speed_of_sound
    speed = account.choose("speed_of_sound", signal.speed_of_sound, None if own is None else float(np.mean(own)), "m/s")
    delay = account.choose("delay", signal.delay_us, recording.delay, "us", 1e-6) or 0.0
    if speed is None:
        speed = ASSUMED_SPEED
        account.flag("speed_assumed", f"speed of sound assumed: {speed:g} m/s")
    elif signal.speed_of_sound is None and own is not None and np.ptp(own) > 0:
        account.origins["speed_of_sound"] = Origin.ASSUMED
        account.flag("speed_assumed", f"speed of sound assumed: {speed:.0f} m/s, the mean of the file's map")
    check_plausible("sampling rate", rate, "Set signal.sampling_rate_mhz, in MHz")
    check_plausible("speed of sound", speed, "Set signal.speed_of_sound, in m/s")
    check_plausible("delay", delay, "Set signal.delay_us, in microseconds")
    return rate, speed, delay


def _band(recording: Recording, settings: Settings, rate: float, account: Account) -> tuple[float, float] | None:
    given = settings.signal.band_mhz
    account.origins["band"] = Origin.SETTING if given else Origin.ASSUMED
    if given and given[0] * 1e6 >= rate / 2:
        raise ScanError(f"signal.band_mhz starts above {rate / 2e6:g} MHz, half its sampling rate. Give it in MHz.")
    return (given[0] * 1e6, given[1] * 1e6) if given else recording.band


def _frame_groups(
    recording: Recording, given: InputSettings, frames: int, plane: bool, account: Account
) -> tuple[np.ndarray, np.ndarray | None]:
    """Which of the file's frames are averaged into each frame, and their z if they stack into one volume."""
    size = min(given.average_frames, frames)
    groups = np.arange(frames - frames % size).reshape(-1, size)
    if size < given.average_frames:
        account.flag("averaging", f"only {frames} frames to average, not {given.average_frames}")
    elif frames % size:
        account.flag("averaging", f"the last {frames % size} frames do not fill an average and are left out")
    if recording.z is None or len(recording.z) != frames or not np.isfinite(recording.z).all():
        return groups, None
    if np.ptp(recording.z[groups], axis=1).max() > SMALLEST_Z_STEP:
        account.flag("averaging", "frames from different Z-POS are averaged together")
    z = recording.z[groups].mean(1)
    if not (given.stack_frames and plane) or np.ptp(z) <= SMALLEST_Z_STEP:
        return groups, None
    order = np.argsort(z)
    if np.diff(z[order]).min() <= SMALLEST_Z_STEP:
        account.flag("not_stacked", "Z-POS repeats, so the frames are not stacked; see input.average_frames")
        return groups, None
    return groups[order], z[order]


def _wavelengths(
    recording: Recording, given: tuple[float, ...] | None, count: int, account: Account
) -> tuple[float | None, ...]:
    own: tuple[float | None, ...] = (None,) * count
    if recording.wavelengths_nm is not None and recording.wavelengths_nm.size == count:
        own = tuple(float(value) if 0 < value < np.inf else None for value in recording.wavelengths_nm.flat)
    if not given:
        return own
    if len(given) != count:
        raise ScanError(
            f"signal.wavelengths_nm lists {len(given)}, but it has {count}. "
            'Correct the list, or name the "wavelength" axis in input.axes.'
        )
    account.origins["wavelengths"] = Origin.SETTING
    if any(own) and own != given:
        account.flag("overridden", "signal.wavelengths_nm overrides the file's wavelengths")
    return given


def _describe(surface: Surface, outward: bool | None) -> str:
    curved = surface.kind in ("curve", "sphere")
    return (
        f"on a {surface.kind}"
        + (f" of radius {surface.radius * 1e3:.4g} mm" if curved else "")
        + ", facing outward" * bool(outward)
    )
