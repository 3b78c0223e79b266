"""Every setting, as one frozen value."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, create_model

from pa_tui.config.engine import EngineSettings, OutputSettings, WatchSettings
from pa_tui.config.scan import ArraySettings, GridSettings, InputSettings, SignalSettings
from pa_tui.config.unmixing import UnmixingSettings
from pa_tui.methods.registry import DEFAULT_METHOD, METHODS
from pa_tui.section import Section

if TYPE_CHECKING:
    from pa_tui.methods.pat_adn.settings import PatAdnSettings
    from pa_tui.methods.peel.settings import PeelSettings
    from pa_tui.methods.zs_a2a.settings import ZsA2aSettings

    MethodName = str

    class MethodTables(Section):
        """For mypy, which cannot see the tables that the registry adds."""

        zs_a2a: ZsA2aSettings
        pat_adn: PatAdnSettings
        peel: PeelSettings

else:
    MethodName = Literal[tuple(METHODS)]
    MethodTables = create_model(
        "MethodTables",
        __base__=Section,
        **{name.replace("-", "_"): (each.settings, each.settings()) for name, each in METHODS.items() if each.settings},
    )


class MetricsSettings(Section):
    self_check: int = Field(4, ge=0, description="Keep every n-th detector for the self-check; 0 turns it off.")
    reference: Path | None = Field(
        None,
        examples=["dense.hdf5"],
        description="A dense scan of the same object, or its result file, to score PSNR and SSIM against.",
    )


class GeneralSettings(Section):
    method: MethodName = Field(DEFAULT_METHOD, description=f"How artifacts are removed: {', '.join(METHODS)}.")
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda, or cuda:1 and so on."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the subsets and the training.")
    watch: WatchSettings = WatchSettings()
    output: OutputSettings = OutputSettings()
    engine: EngineSettings = EngineSettings()
    input: InputSettings = InputSettings()
    array: ArraySettings = ArraySettings()
    signal: SignalSettings = SignalSettings()
    grid: GridSettings = GridSettings()
    metrics: MetricsSettings = MetricsSettings()
    unmixing: UnmixingSettings = UnmixingSettings()


class Settings(MethodTables, GeneralSettings):
    profiles: dict[str, dict[str, Any]] = Field(
        {}, description="Settings for the scans whose name fits `match`. The first profile that fits is used."
    )
