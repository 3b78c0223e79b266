"""From what the file says and what the settings say, to an `Acquisition`."""

from functools import partial
from math import radians
from pathlib import Path

import numpy as np

from pa_tui.acquisition.account import Account
from pa_tui.acquisition.axes import name_axes
from pa_tui.acquisition.corrections import gain_factors, impulse_response, pulse_factors
from pa_tui.acquisition.detectors import parametric, read_positions
from pa_tui.acquisition.field import check_reached, derive_fov, make_grid, usual_spacing
from pa_tui.acquisition.frames import ORDER, FrameReader, digest
from pa_tui.acquisition.limits import check_plausible, check_size
from pa_tui.acquisition.model import Acquisition, Origin, Recording
from pa_tui.config import Settings
from pa_tui.config.scan import ArraySettings, InputSettings
from pa_tui.errors import ScanError
from pa_tui.geometry.body import Body
from pa_tui.geometry.layout import Layout, move_outwards
from pa_tui.geometry.surface import Surface, fit_surface, weighted_normals

ASSUMED_SPEED = 1500.0
SMALLEST_Z_STEP = 5e-6  # m; less is the stage's jitter


def resolve(source: Path, recording: Recording, settings: Settings, weigh: bool) -> Acquisition:
    account = Account(list(recording.flags))
    listed = read_positions(settings.array.positions, settings.array) if settings.array.positions else None
    axes = _axes(recording, settings, listed, account)
    lengths = dict(zip(axes, recording.data.shape, strict=True))
    frames, wavelengths, recorded, samples = (lengths.get(name, 1) for name in ORDER)
    check_size(frames, wavelengths, recorded, samples)
    _require_basics(recording, settings)

    channels = _mapped_channels(settings.input, recorded)
    positions = _positions(recording, settings, listed, len(channels), account)
    surface = fit_surface(positions)
    rate, speed, delay = _timing(recording, settings, account)
    reach = (delay * speed, (delay + samples / rate) * speed)
    fov = _fov(recording, settings, account)
    if fov is None:
        fov = derive_fov(positions, surface, reach)
    check_reached(fov, positions, reach)
    spacing = account.choose("spacing", settings.grid.spacing_mm, None, "mm", 1e-3)
    spacing = spacing or usual_spacing(fov, speed / rate, account.origins["grid"])
    groups, stack_z = _frame_groups(recording, settings.input, frames, fov[5] - fov[4] < 1.5 * spacing, account)
    grid = make_grid(fov, spacing, 1 if stack_z is None else len(stack_z))

    positions = _calibrated(positions, surface, settings.array)
    kept = _kept(settings.input, channels, recorded)
    positions, channels = positions[kept], channels[kept]
    in_plane = abs((grid.centre - surface.centre) @ surface.basis[2]) < spacing and grid.is_plane
    normals = weighted_normals(positions, grid.centre, in_plane) if weigh else np.zeros_like(positions)
    signal = settings.signal
    by_pulse = pulse_factors(recording, signal, (frames, wavelengths), account)
    by_channel, by_sample = gain_factors(recording, signal, recorded, samples, account)
    times = _frame_times(recording, signal.frame_interval_s, (frames, wavelengths), account)
    account.note_origin("filter", signal.filter, recording.filter)
    band = _band(recording, settings, rate, account)
    body = None
    if signal.body_speed_of_sound and signal.body_outline:
        body = Body.from_setting(signal.body_speed_of_sound, signal.body_outline)
    named_axes = tuple(zip(axes, recording.data.shape, strict=True))
    return Acquisition(
        source=source,
        format=recording.format,
        layout=Layout(positions, normals, rate, speed, delay, grid, body=body),
        frames=len(groups),
        samples=samples,
        wavelengths_nm=_wavelengths(recording, signal.wavelengths_nm, wavelengths, account),
        read_frame=FrameReader(
            source, recording.data, axes, groups, channels, by_pulse, by_channel[channels] * signal.polarity
        ),
        filter=signal.filter or recording.filter or "ubp",
        phase=radians(signal.phase_deg),
        frame_times_s=None if times is None else times[groups].mean(1),
        time_factors=by_sample,
        impulse_response=impulse_response(recording, signal, account),
        band=band,
        stack_z=stack_z,
        origins=account.origins,
        flags=tuple(account.flags),
        channels=channels,
        axes=named_axes[::-1] if recording.data.column_major else named_axes,
        geometry=_describe(surface),
        digest=partial(digest, source, recording),
    )


def _axes(recording: Recording, settings: Settings, listed: np.ndarray | None, account: Account) -> tuple[str, ...]:
    known = recording.positions if listed is None else listed
    count = settings.array.elements or (None if known is None else len(known))
    if settings.input.channel_map:
        count = len(settings.input.channel_map)
    axes, account.origins["axes"] = name_axes(recording, settings.input.axes, count)
    if account.origins["axes"] == Origin.ASSUMED:
        account.flag("axes_assumed", "the longest axis is assumed to be time; input.axes confirms it")
    elif recording.axes and account.origins["axes"] == Origin.SETTING:
        pairs = zip(axes, recording.axes, recording.data.shape, strict=True)
        if any(ours != theirs and length > 1 for ours, theirs, length in pairs):
            account.flag("overridden", f"input.axes overrides the file's order ({', '.join(recording.axes)})")
    return axes


def _require_basics(recording: Recording, settings: Settings) -> None:
    """Name everything that is missing at once, so that one edit is enough."""
    missing = {}
    if recording.sampling_rate is None and settings.signal.sampling_rate_mhz is None:
        missing["sampling rate"] = "signal.sampling_rate_mhz"
    if recording.positions is None and not (settings.array.shape or settings.array.positions):
        missing["geometry"] = "array.shape with array.radius_mm or array.pitch_mm, or array.positions with array.unit"
    if missing:
        shape = " x ".join(map(str, recording.data.listed_shape))
        raise ScanError(
            f"no {' and no '.join(missing)} for its {shape} values. Set {'; and '.join(missing.values())}. "
            "They go in config.toml (`pa-tui init` writes one), under a profile if other kinds of scan share it."
        )


def _mapped_channels(given: InputSettings, recorded: int) -> np.ndarray:
    for name in ("channel_map", "drop_channels"):
        if (highest := max(getattr(given, name) or (0,))) >= recorded:
            raise ScanError(f"input.{name} names channel {highest}, but its channels are 0 to {recorded - 1}.")
    return np.array(given.channel_map or range(recorded))


def _kept(given: InputSettings, channels: np.ndarray, recorded: int) -> np.ndarray:
    kept = np.arange(0, len(channels), min(given.keep_every, len(channels)))
    kept = kept[~np.isin(channels[kept], given.drop_channels)]
    if not len(kept):
        raise ScanError(f"input.drop_channels and input.keep_every leave none of its {recorded} channels.")
    return kept


def _positions(
    recording: Recording, settings: Settings, listed: np.ndarray | None, count: int, account: Account
) -> np.ndarray:
    array, own = settings.array, recording.positions
    if listed is not None:
        positions, remedy = listed, "Check array.positions and array.unit"
    elif own is None or array.shape:
        if array.elements not in (None, count):
            raise ScanError(f"array.elements is {array.elements}, but it has {count} channels. Correct one of them.")
        positions, remedy = parametric(array, count, recording.columns), "Check array.radius_mm or array.pitch_mm"
    else:
        positions, remedy = own, "Give the geometry with array.shape or array.positions"
    if positions.shape != (count, 3):
        raise ScanError(
            f"it has {count} channels, but the geometry is {' x '.join(map(str, positions.shape))}. "
            f"{remedy}, or set input.axes or input.channel_map."
        )
    if not np.isfinite(positions).all():
        raise ScanError(f"some detector coordinates are not finite. {remedy}.")
    if (farthest := np.abs(positions).max()) > 2:
        raise ScanError(f"detector coordinates of {farthest:g} m are implausible: is the unit wrong? {remedy}.")
    check_plausible("array's size", float(np.ptp(positions, axis=0).max()), remedy)
    account.origins["geometry"] = Origin.FILE if positions is own else Origin.SETTING
    if own is not None and (own.shape != positions.shape or not np.allclose(own, positions, atol=2e-5)):
        account.flag("overridden", "the geometry in the settings overrides the file's, which differs")
    return positions


def _calibrated(positions: np.ndarray, surface: Surface, array: ArraySettings) -> np.ndarray:
    offset, (cosine, sine) = array.radius_offset_mm * 1e-3, np.multiply(array.ovality_mm, 1e-3)
    if not (offset or cosine or sine):
        return positions
    if surface.kind in ("line", "plane"):
        raise ScanError("a flat array has no radius. Remove array.radius_offset_mm and array.ovality_mm.")
    if offset - np.hypot(cosine, sine) <= -surface.radius:
        raise ScanError("array.radius_offset_mm and array.ovality_mm take away the whole radius. Give them in mm.")
    return move_outwards(positions, surface.centre, offset, (cosine, sine))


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


def _fov(recording: Recording, settings: Settings, account: Account) -> np.ndarray | None:
    own = recording.fov
    if own is not None:
        believable = own.size == 6 and np.abs(own).max() <= 1
        own = np.sort(own.reshape(3, 2)).ravel() if believable else None
        if own is not None and (own[1::2] > own[::2]).sum() < 2:
            own = None
    if settings.grid.fov_mm:
        fov, account.origins["grid"] = np.array(settings.grid.fov_mm) * 1e-3, Origin.SETTING
        if own is not None and not np.allclose(own, fov, atol=1e-6):
            account.flag("overridden", "grid.fov_mm overrides the file's field of view")
        return fov
    if own is None and recording.fov is not None:
        account.flag("fov_assumed", "the file's field of view is implausible, so one was derived from the array")
    account.origins["grid"] = Origin.ASSUMED if own is None else Origin.FILE
    return own


def _frame_groups(
    recording: Recording, given: InputSettings, frames: int, plane: bool, account: Account
) -> tuple[np.ndarray, np.ndarray | None]:
    """The file's frames behind each of ours, and their z if they are the planes of one volume."""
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


def _frame_times(
    recording: Recording, interval: float | None, shape: tuple[int, int], account: Account
) -> np.ndarray | None:
    """When each of the file's frames began, in seconds after the first."""
    frames, own = shape[0], recording.times
    if own is not None and own.size in (frames, frames * shape[1]) and np.isfinite(own).all():
        own = own.reshape(frames, -1)[:, 0] - own.min()
    else:
        own = None
    if own is not None and frames > 1 and not own.any():  # a writer's placeholder
        own = None
    usual = None if own is None or frames == 1 else float(np.median(np.diff(own)))
    account.choose("frame_interval", interval, usual, "s")
    return own if interval is None else np.arange(frames) * interval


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


def _describe(surface: Surface) -> str:
    curved = surface.kind in ("curve", "sphere")
    return f"on a {surface.kind}" + (f" of radius {surface.radius * 1e3:.4g} mm" if curved else "")
