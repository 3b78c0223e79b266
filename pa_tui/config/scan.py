"""Settings that say how a scan is understood. Unset (None) means: as the scan says."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from pa_tui.section import Section

Axis = Literal["frame", "wavelength", "detector", "time"]
SampleType = Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"]


def _listed(value: Any) -> Any:
    """Let `a,b` stand for `["a", "b"]`, which is awkward to quote in a shell."""
    if isinstance(value, int | float):
        return [value]
    return [word.strip(" '\"") for word in value.strip("[]").split(",")] if isinstance(value, str) else value


Listed = BeforeValidator(_listed)


class InputSettings(Section):
    variable: str | None = Field(
        None, description="The MATLAB variable, HDF5 dataset or .npz entry that holds the traces.", examples=["sigMat"]
    )
    axes: Annotated[tuple[Axis, ...], Listed] | None = Field(
        None,
        description="Order of the axes, out of frame, wavelength, detector and time: as MATLAB lists them for a MAT "
        "file, else slowest first. A raster scan has two detector axes: y, then x. Unset: the axis that matches the "
        "geometry is the detectors.",
        examples=[["detector", "time"]],
    )
    dtype: SampleType | None = Field(None, description="Sample type of headerless binary.", examples=["int16"])
    byte_order: Literal["little", "big"] = Field("little", description="Byte order of headerless binary.")
    header_bytes: int = Field(0, ge=0, description="Bytes to skip at the start of headerless binary.")
    shape: tuple[int, ...] | None = Field(
        None,
        description="Axis lengths of headerless binary, in the order of `axes`. One may be -1: whatever fits the file.",
        examples=[[128, -1]],
    )
    extensions: Annotated[tuple[str, ...], Listed] = Field(
        (), description="File endings that are scans too, beside the usual ones."
    )
    ignore: Annotated[tuple[str, ...], Listed] = Field(
        (), description='Names of files that are not scans, such as ["*_log.txt"].'
    )
    folder_as_scan: bool = Field(False, description="A folder with one file per scan position is one scan.")
    channel_map: tuple[NonNegativeInt, ...] | None = Field(
        None,
        min_length=1,
        description="For each element of the array in turn, the channel (from 0) that recorded it.",
        examples=[[1, 0, 3, 2]],
    )
    drop_channels: tuple[NonNegativeInt, ...] = Field((), description="Channels (from 0) to leave out.")
    keep_every: int = Field(1, ge=1, description="Keep every n-th detector.")
    average_frames: int = Field(1, ge=1, description="Average each run of this many frames into one.")
    stack_frames: bool = Field(True, description="Stack frames taken at successive Z-POS into one volume.")

    @field_validator("axes")
    @classmethod
    def _distinct_with_time(cls, axes: tuple[Axis, ...] | None) -> tuple[Axis, ...] | None:
        if axes is not None and (
            "time" not in axes or any(axes.count(name) > 1 + (name == "detector") for name in axes)
        ):
            raise ValueError('name each axis once, "time" among them; only "detector" may come twice')
        return axes

    @field_validator("shape")
    @classmethod
    def _one_unknown(cls, shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if shape is not None and [length for length in shape if length < 1] not in ([], [-1]):
            raise ValueError("give positive lengths, and -1 for one of them at most")
        return shape


class ArraySettings(Section):
    shape: Literal["ring", "arc", "linear", "planar", "sphere", "bowl"] | None = Field(
        None,
        description="For scans without geometry: ring, arc, linear, planar, sphere or bowl. A ring lies in the x-y "
        "plane, starts on +x and turns towards +y. Linear and planar arrays lie at z = 0 and look along +z.",
        examples=["ring"],
    )
    elements: int | None = Field(None, ge=1, description="Element count. Unset: the data's.", examples=[256])
    radius_mm: float | None = Field(None, gt=0, description="Radius of a ring, arc, sphere or bowl.", examples=[40.0])
    radius_offset_mm: float = Field(
        0.0,
        ge=-50,
        le=50,
        description="Added to the radius of a curved array, wherever its geometry comes from. "
        "`pa-tui calibrate` finds it.",
    )
    ovality_mm: tuple[float, float] = Field(
        (0.0, 0.0), description="[c, s]: adds c cos 2a + s sin 2a to the radius of a ring at the angle a from +x."
    )
    span_deg: float | None = Field(
        None, ge=-360, le=360, description="Angle from an arc's first element to its last.", examples=[270.0]
    )
    step_deg: float | None = Field(
        None,
        description="Angle between neighbours on a ring or arc; negative turns towards -y. It replaces span_deg.",
        examples=[2.0],
    )
    start_deg: float | None = Field(
        None, description="Angle of the first element from +x. Unset: 0 for a ring or an arc.", examples=[-45.0]
    )
    pitch_mm: float | None = Field(
        None, gt=0, description="Distance between elements of a linear or planar array, along x.", examples=[0.3]
    )
    columns: int | None = Field(
        None,
        ge=1,
        description="Elements in each row of a planar array. Unset: those of one file, in a folder of positions.",
        examples=[128],
    )
    step_mm: float | None = Field(
        None, gt=0, description="Distance between a planar array's rows, along y. Unset: pitch_mm.", examples=[0.1]
    )
    facing: Literal["inward", "outward", "+x", "-x", "+y", "-y", "+z", "-z"] | None = Field(
        None,
        description="Where the array looks: inward or outward if it is curved, +z, -z, +y and so on if it is flat. "
        "Unset: towards the field of view, or as the scan suggests.",
        examples=["outward"],
    )
    positions: Path | None = Field(
        None,
        description="A coordinates file in place of a shape: MAT, NumPy, text or CSV, N x 3 or 3 x N.",
        examples=["detectors.csv"],
    )
    unit: Literal["m", "cm", "mm", "um"] | None = Field(
        None, description="Unit of that file: m, cm, mm or um.", examples=["mm"]
    )
    variable: str | None = Field(
        None, description="Its variable, if it holds more than one table.", examples=["transducerPos"]
    )

    @model_validator(mode="after")
    def _one_geometry(self) -> Self:
        if self.shape and self.positions:
            raise ValueError("give array.shape or array.positions, not both")
        return self


class SignalSettings(Section):
    sampling_rate_mhz: float | None = Field(None, gt=0, description="Sampling rate.", examples=[40.0])
    speed_of_sound: float | None = Field(
        None, gt=0, description="In m/s. If the scan has none either, 1500 is assumed.", examples=[1500.0]
    )
    body_speed_of_sound: float | None = Field(
        None,
        ge=1000,
        le=2500,
        description="In m/s, inside the body; speed_of_sound is then the water's. Unset: one speed everywhere.",
        examples=[1560.0],
    )
    body_outline: tuple[float, float, PositiveFloat, PositiveFloat, float] | None = Field(
        None,
        description="The body as an ellipse in x-y: [x, y, first radius, second radius] in mm, then the first "
        "radius's angle in degrees. Unset: found in each scan.",
        examples=[[0.0, 0.0, 10.0, 8.0, 0.0]],
    )
    delay_us: float | None = Field(
        None, description="Time of the first sample after the laser pulse. Unset: 0.", examples=[0.0]
    )
    polarity: Literal[1, -1] = Field(1, description="-1 for a receiver that inverts the pressure.")
    phase_deg: float = Field(
        0.0,
        ge=-180,
        le=180,
        description="How far the receiver turns the phase of every frequency. It is turned back before the filter.",
    )
    filter: Literal["ubp", "hilbert", "none"] | None = Field(
        None,
        description="ubp, hilbert or none. Unset: hilbert for iThera and PATATO scans, otherwise chosen from the "
        "instrument's first clear scan.",
        examples=["ubp"],
    )
    band_mhz: tuple[float, float] | None = Field(
        None,
        description="Band-pass, [low, high]. Unset: [0.005, 7] for iThera and PATATO scans, otherwise none.",
        examples=[[0.05, 7.0]],
    )
    f_number: float | None = Field(
        None,
        ge=0,
        le=10,
        description="Receive aperture: a voxel takes the elements within a width of its depth / f_number, with a soft "
        "edge. Higher gives less clutter and wider spots; 0 takes all. Unset: 1.2 for a linear probe whose band starts "
        "at 1 MHz or more, otherwise 0.",
        examples=[1.2],
    )
    deconvolve: bool = Field(True, description="Deconvolve the impulse response, if the scan holds one.")
    undo_gains: bool = Field(True, description="Divide by the overall, element and time gains that the scan lists.")
    wavelengths_nm: Annotated[tuple[Annotated[float, Field(ge=100, le=20_000)], ...], Listed] | None = Field(
        None, min_length=1, description="The laser's wavelengths, in the order of the data.", examples=[[700, 850]]
    )
    pulse_energies: Annotated[tuple[PositiveFloat, ...], Listed] | None = Field(
        None,
        min_length=1,
        description="Energies to divide by, in any unit: one for each wavelength, else for each frame, else for each "
        "pulse with the wavelength varying fastest.",
        examples=[[18.5, 14.2]],
    )
    frame_interval_s: float | None = Field(
        None, gt=0, description="Time from one frame to the next. Unset: the scan's timestamps.", examples=[0.1]
    )

    @field_validator("band_mhz")
    @classmethod
    def _ascending(cls, band: tuple[float, float] | None) -> tuple[float, float] | None:
        if band and not 0 <= band[0] < band[1]:
            raise ValueError("give [low, high] with 0 <= low < high")
        return band


class GridSettings(Section):
    fov_mm: tuple[float, float, float, float, float, float] | None = Field(
        None,
        description="Outer edges, [x0, x1, y0, y1, z0, z1]; equal on an axis for a plane. Unset: the scan's own "
        "field of view, else one that suits the array.",
        examples=[[-12.5, 12.5, -12.5, 12.5, 0.0, 0.0]],
    )
    spacing_mm: float | None = Field(
        None, gt=0, description="Voxel size. Unset: 0.1, or coarser where the grid would be large.", examples=[0.1]
    )

    @field_validator("fov_mm")
    @classmethod
    def _ascending(cls, fov: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if fov and any(low > high for low, high in zip(fov[::2], fov[1::2], strict=True)):
            raise ValueError("give [x0, x1, y0, y1, z0, z1] with the lower edge of each axis first")
        return fov
