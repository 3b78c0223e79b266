"""What is decided or learnt about a scan after a run's file is sealed: the contents of `notes.json`.

A scanner may write new data under an old name, so one folder can hold runs of several sets of data. Each set has its
own annotations. Those of the data that the file holds now are at the top level, and the others are under `earlier`.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from pa_tui.acquisition import Stamp
from pa_tui.analysis.regions import Region, merged
from pa_tui.metrics.contrast import CnrBoxes

FORMAT_VERSION = 2


def unverified(stamp: Stamp) -> Stamp:
    """The stamp of a file that was seen but not read. It never equals the file's own, so the file will be read."""
    return stamp._replace(touched=0)


class Annotations(BaseModel):
    """What belongs to one set of data, whatever its file is called."""

    model_config = ConfigDict(extra="allow", validate_assignment=True)  # a later release's fields survive an edit

    note: str = ""
    rejected: bool = False
    keeper: str | None = None  # the file name of the starred run
    named_regions: tuple[Region, ...] | None = None  # to measure in. None until some are placed or carried here
    regions: CnrBoxes | None = None
    automatic_regions: tuple[str, CnrBoxes] | None = None  # a `placement_digest`, and the boxes picked under it
    speed_of_sound: float | None = None  # accepted for this scan
    calibration: dict[str, Any] = {}  # the other settings accepted for this scan, by dotted key

    @property
    def non_default(self) -> dict[str, Any]:
        """The annotations that differ from their defaults."""
        fields = Annotations.model_fields
        return {name: value for name, field in fields.items() if (value := getattr(self, name)) != field.default}

    def update(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def clear(self) -> None:
        self.update({name: field.default for name, field in Annotations.model_fields.items()})

    def merge(self, other: "Annotations") -> None:
        """Fill in what is missing here. Two different notes are both kept."""
        both = " | ".join(dict.fromkeys(part for note in (other.note, self.note) for part in note.split(" | ") if part))
        regions = merged(other.named_regions or (), self.named_regions or ())
        self.update(
            other.non_default | self.non_default | {"note": both} | ({"named_regions": regions} if regions else {})
        )

    def settle_cnr_boxes(self, placement: str, view: str, fresh: CnrBoxes) -> CnrBoxes:
        """Keep the scan's boxes, unless nobody chose them and corrected settings have since moved the object."""
        basis, chosen = self.automatic_regions or (placement, None)
        if self.regions is None or self.regions.view != view or (self.regions == chosen and basis != placement):
            self.regions, self.automatic_regions = fresh, (placement, fresh)
        return self.regions


class Notes(Annotations):
    format_version: int = 1
    source: str | None = None  # where the scan is now
    stamp: str | None = None  # of that file, as it was last seen
    fingerprint: str | None = None  # of the data in it; None until they have been read
    earlier: dict[str, Annotations] = {}  # by `key`
    self_checks: dict[str, dict[str, Any]] = {}  # by the run's file name

    @property
    def key(self) -> str | None:
        """Names the current data: their fingerprint or, until they have been read, the file's size and date."""
        return self.fingerprint or (self.stamp and Stamp.parse(self.stamp).size_and_date)

    def annotations_for(self, key: str | None) -> Annotations:
        return self if key in (None, self.key) else self.earlier.get(key or "", Annotations())

    def annotate(self, key: str | None, values: Mapping[str, Any]) -> None:
        """Change the annotations of those data (None: the current ones)."""
        (self if key in (None, self.key) else self.earlier.setdefault(key or "", Annotations())).update(values)

    def place_regions(self, key: str | None, placed: Iterable[Region], removed: Collection[str] = ()) -> None:
        kept = self.annotations_for(key).named_regions or ()
        self.annotate(key, {"named_regions": merged(kept, placed, removed)})

    def is_superseded(self, fingerprint: str | None) -> bool:
        """Whether a run of those data no longer shows what the file holds."""
        return fingerprint != self.fingerprint

    def is_rewritten(self, stamp: Stamp) -> bool:
        return self.stamp is not None and stamp.is_rewritten(Stamp.parse(self.stamp))

    def record_writing(self, stamp: Stamp) -> None:
        """The file is being written. What is noted from now on is about whatever it turns out to hold."""
        if self.is_rewritten(stamp):
            self._switch(None, None)

    def forget_file(self) -> None:
        """What was seen of the file was only its start, so its annotations are about whatever it turns out to hold."""
        self.stamp = self.fingerprint = None

    def record_stamp(self, stamp: Stamp) -> None:
        """The file holds still, and has not been read. If it was rewritten, nothing is known of its data."""
        if self.is_rewritten(stamp):
            self._switch(stamp, None)
        elif self.stamp is None:
            self.stamp = str(unverified(stamp))

    def record_fingerprint(self, stamp: Stamp, fingerprint: str) -> None:
        """The file has been read."""
        if fingerprint != self.fingerprint:
            # The same file keeps its annotations when it is first read, or read with corrected settings.
            untouched = bool(stamp.touched) and self.stamp == str(stamp)
            same_file = untouched or not (self.fingerprint or self.is_rewritten(stamp))
            kept = Annotations(**self.non_default | {"keeper": None}) if same_file else Annotations()
            if same_file and not self.fingerprint:
                self.clear()
            self._switch(stamp, fingerprint)
            kept.merge(self)
            self.update(kept.non_default)
        self.stamp = str(stamp)

    def _switch(self, stamp: Stamp | None, fingerprint: str | None) -> None:
        if self.key and self.non_default:
            self.earlier[self.key] = Annotations(**self.non_default)
        self.clear()
        self.stamp, self.fingerprint = stamp and str(stamp), fingerprint
        self.update(self.earlier.pop(self.key or "", Annotations()).non_default)

    def to_json(self) -> str:
        """Through the json module, since pydantic cannot write a file name that is not UTF-8."""
        fields = self.model_dump(mode="json", exclude={"source"})
        own = {"format_version": max(self.format_version, FORMAT_VERSION), "source": self.source}
        return json.dumps(fields | own, indent=2) + "\n"
