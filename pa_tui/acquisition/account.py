"""The record of where each value of a scan came from, and of the flags raised on the way."""

from dataclasses import dataclass, field
from math import isclose

from pa_tui.acquisition.model import Origin
from pa_tui.flags import Flag


@dataclass
class Account:
    flags: list[Flag]
    origins: dict[str, Origin] = field(default_factory=dict)

    def flag(self, code: str, text: str) -> None:
        self.flags.append(Flag(code, text))

    def note_origin(self, name: str, setting: object, own: object) -> None:
        self.origins[name] = Origin.SETTING if setting is not None else Origin.ASSUMED if own is None else Origin.FILE

    def choose(self, name: str, setting: float | None, own: float | None, unit: str, scale: float = 1) -> float | None:
        """The setting, given in `unit`, else the file's own value. The result is in SI units."""
        self.note_origin(name, setting, own)
        if setting is None:
            return own
        if own is not None and not isclose(setting * scale, own, rel_tol=1e-3, abs_tol=1e-9):
            self.flag(
                "overridden", f"{name.replace('_', ' ')} set to {setting:g} {unit}; the file says {own / scale:g}"
            )
        return setting * scale
