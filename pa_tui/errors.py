"""Errors whose message is fit for a user: it names the file or setting, the cause and the remedy."""


class PaTuiError(Exception):
    """Base of every expected failure."""


class SettingsError(PaTuiError):
    """The configuration or the command line is wrong."""


class ScanError(PaTuiError):
    """A scan cannot be understood with these settings."""


class IncompleteScanError(ScanError):
    """A scan is cut short or changed while it was read, so a later attempt may succeed."""


class TooLargeError(PaTuiError):
    """A run can never fit in this machine's memory, or on the results disk."""


class NoRoomError(PaTuiError):
    """A run's result would fit on the results disk, but not in the space that is free now."""


class MethodError(PaTuiError):
    """A cleaning method cannot give a trustworthy image."""


class ResultError(PaTuiError):
    """A stored result cannot be read."""


class AnalysisError(PaTuiError):
    """A result cannot be unmixed or measured as was asked."""


class EngineError(PaTuiError):
    """The engine cannot start, or cannot do what was asked of it."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work. Nothing is left in the results folder."""
