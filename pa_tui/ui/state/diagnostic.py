"""A question for the worker that needs the raw data, and its latest answer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pa_tui.engine.client import Client, Overrides
from pa_tui.errors import PaTuiError
from pa_tui.ui.render.raster import Picture


class Diagnostic:
    def __init__(self, client: Client, name: str) -> None:
        self.answer: dict[str, np.ndarray] | None = None
        self.picture: Picture | None = None
        self.error: str | None = None
        self._client, self._name = client, name
        self._question: tuple[int, Mapping[str, Any], Overrides] | None = None
        self._ticket: int | None = None

    @property
    def pending(self) -> bool:
        return self._ticket is not None

    def ask(self, scan_id: int, arguments: Mapping[str, Any], overrides: Overrides) -> None:
        """Asking the same again does nothing."""
        if (scan_id, arguments, overrides) == self._question:
            return
        self.forget()
        self._question = scan_id, arguments, overrides
        try:
            self._ticket = self._client.diagnostic(scan_id, self._name, arguments, overrides)
        except PaTuiError as error:
            self.error = str(error)

    def forget(self) -> None:
        self.answer = self.picture = self.error = self._question = self._ticket = None

    def poll(self) -> bool:
        """Whether an answer or an error has just come."""
        if self._ticket is None:
            return False
        try:
            self.answer = self._client.diagnostic_result(self._ticket)
        except PaTuiError as error:
            self.error = str(error)
        if self.answer is None and self.error is None:
            return False
        self.picture, self._ticket = _picture(self._name, self.answer or {}), None
        return True


def _picture(name: str, answer: Mapping[str, np.ndarray]) -> Picture | None:
    if "sinogram" in answer:
        return Picture(np.abs(answer["sinogram"]), answer["time_us"], np.arange(len(answer["sinogram"])), None)
    if "image" in answer:
        # Vessels vary least. Turned over, they are bright and survive shrinking, as in every other image.
        values = 100 - answer["image"] if name == "variation" else answer["image"]
        return Picture(values, answer["columns"], answer["rows"], str(answer["view"]))
    return None
