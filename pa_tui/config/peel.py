"""Settings of peeling."""

from pa_tui.config.base import Section


class PeelSettings(Section):
    pass
