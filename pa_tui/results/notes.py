"""What is learnt or decided about a scan after a run's file is sealed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pa_tui.errors import ResultError
from pa_tui.files import publish
from pa_tui.metrics.contrast import Regions
from pa_tui.results.folders import folder_lock

FILE_NAME = "notes.json"


class Notes(BaseModel):
    model_config = ConfigDict(extra="allow", validate_assignment=True)  # a later release's fields survive an edit

    format_version: int = 1
    note: str = ""
    rejected: bool = False
    keeper: str | None = None  # a run's file name
    regions: Regions | None = None
    automatic_regions: tuple[str, Regions] | None = None  # the placement that they were chosen for, and the choice
    speed_of_sound: float | None = None  # accepted for this scan
    self_checks: dict[str, dict[str, Any]] = {}  # by the run's file name

    def settle_regions(self, placement: str, view: str, fresh: Regions) -> Regions:
        """Keep the scan's regions, unless nobody chose them and corrected settings have since moved the object."""
        basis, chosen = self.automatic_regions or (placement, None)
        if self.regions is None or self.regions.view != view or (self.regions == chosen and basis != placement):
            self.regions, self.automatic_regions = fresh, (placement, fresh)
        return self.regions


def read_notes(folder: Path) -> Notes:
    path = folder / FILE_NAME
    try:
        return Notes.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Notes()
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise ResultError(f"{path} is damaged ({cause}). Mend it, or move it away to start with empty notes.") from None


@contextmanager
def edit_notes(folder: Path) -> Iterator[Notes]:
    """The scan's notes, saved on leaving if they were changed. Other editors wait meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        notes = read_notes(folder)
        before = notes.model_copy(deep=True)
        yield notes
        if notes != before:
            partial = folder / ".notes.partial"
            partial.write_text(notes.model_dump_json(indent=2) + "\n", "utf-8")
            publish(partial, folder / FILE_NAME)
