"""Every setting, as one frozen value."""

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from pa_tui.config.engine import EngineSettings, OutputSettings, WatchSettings
from pa_tui.config.scan import ArraySettings, GridSettings, InputSettings, SignalSettings
from pa_tui.methods.pat_adn.settings import PatAdnSettings
from pa_tui.methods.peel.settings import PeelSettings
from pa_tui.methods.zs_a2a.settings import ZsA2aSettings
from pa_tui.section import Section

Method = Literal["ubp", "zs-a2a", "pat-adn", "peel"]
METHODS: tuple[Method, ...] = get_args(Method)


class MetricsSettings(Section):
    self_check: int = Field(4, ge=0, description="Keep every n-th detector for the self-check; 0 turns it off.")
    reference: Path | None = Field(
        None,
        examples=["dense.hdf5"],
        description="A dense scan of the same object, or its result file, to score PSNR and SSIM against.",
    )


class Settings(Section):
    method: Method = Field(
        "zs-a2a", description="How artifacts are removed: ubp (not at all), zs-a2a, pat-adn or peel."
    )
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
    zs_a2a: ZsA2aSettings = ZsA2aSettings()
    pat_adn: PatAdnSettings = PatAdnSettings()
    peel: PeelSettings = PeelSettings()
    metrics: MetricsSettings = MetricsSettings()
    profiles: dict[str, dict[str, Any]] = Field(
        {}, description="Settings for the scans whose name fits `match`. The first profile that fits is used."
    )
