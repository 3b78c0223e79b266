"""A scan whose file grows, frame by frame, keeps one result and not one for each size that it had."""

import numpy as np

from pa_tui.results.history import Result, edit_notes, read_runs
from pa_tui.results.notes import Annotations
from pa_tui.results.reader import ResultFile

TOLERANCE = 1e-4  # of an image's peak: the size of a batch changes a direct image's rounding


def absorb_shorter_run(result: Result) -> None:
    """If the scan's previous data were the start of this result's, take over their annotations and delete their run.

    A run that has a star, or that was made with other settings, is kept.
    """
    folder = result.path.parent
    earlier = (run for run in read_runs(folder) if run.fingerprint != result.fingerprint)
    shorter = next((run for run in earlier if run.settings_digest == result.settings_digest), None)
    if shorter is None or not _is_start_of(shorter, result):
        return
    with edit_notes(folder) as notes:
        before = Annotations(**notes.annotations_for(shorter.fingerprint).non_default)
        starred, before.keeper = before.keeper == shorter.path.name, None
        since = Annotations(**notes.annotations_for(result.fingerprint).non_default)
        if since.automatic_regions and since.regions == since.automatic_regions[1]:  # nobody has moved them
            since.regions = since.automatic_regions = None
        since.merge(before)
        notes.annotate(result.fingerprint, since.non_default)
        if not starred:
            notes.self_checks.pop(shorter.path.name, None)
            shorter.path.unlink()
            shorter.path.with_suffix(".png").unlink(missing_ok=True)
            if all(run.fingerprint != shorter.fingerprint for run in read_runs(folder)):
                notes.earlier.pop(shorter.fingerprint, None)


def _is_start_of(shorter: ResultFile, longer: ResultFile) -> bool:
    """Whether every direct image of the one is in the other. The frames of a sweep are planes of one volume."""
    planes = np.flatnonzero(np.isin(longer.grid.z, shorter.grid.z))
    if (
        shorter.frames > longer.frames
        or shorter.frames * shorter.grid.size >= longer.frames * longer.grid.size
        or shorter.grid.shape != (len(planes), *longer.grid.shape[1:])
        or shorter.wavelengths_nm != longer.wavelengths_nm
    ):
        return False
    return all(
        np.abs(image - grown[planes]).max() <= TOLERANCE * np.abs(image).max()
        for image, grown in zip(shorter.direct_images(), longer.direct_images(), strict=False)
    )
