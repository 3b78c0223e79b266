"""The list of cleaning methods. The settings, `--method`, the viewer's picker and the pipeline are all built from it.

It imports no torch: a method's code is named by a string, and imported when a run needs it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pa_tui.methods.pat_adn.settings import PatAdnSettings
from pa_tui.methods.peel.settings import PeelSettings
from pa_tui.methods.zs_a2a.settings import ZsA2aSettings
from pa_tui.section import Section


@dataclass(frozen=True)
class Method:
    title: str
    advice: str  # one line in the picker
    cleaner: str | None = None  # "module:class" of its `Cleaner`
    settings: type[Section] | None = None  # its table in config.toml, named as the method is but with "_" for "-"
    # The settings and tables that change its image, beyond those that describe the scan. Changing one outdates a run.
    depends_on: tuple[str, ...] = ()
    # For each setting that names a file, "module:function" from `Settings` to that file's path.
    files: Mapping[str, str] = field(default_factory=dict)
    has_losses: bool = False
    has_subset: bool = False  # a run is labelled with its subset size, and sweeps can vary it
    keeps_ratios: bool = False  # a frame's wavelengths pass through one linear map, so its images can be unmixed


DEFAULT_METHOD = "auto"
METHODS = {
    "auto": Method(
        "Auto",
        "ZS-A2A within seconds, then peel if it takes under a minute.",
        "pa_tui.methods.auto.cleaner:Auto",
        depends_on=("seed", "zs_a2a", "peel"),
        has_losses=True,
    ),
    "zs-a2a": Method(
        "ZS-A2A",
        "Learns the artifacts from this scan alone, within seconds.",
        "pa_tui.methods.zs_a2a.cleaner:ZsA2a",
        ZsA2aSettings,
        depends_on=("seed", "zs_a2a"),
        has_losses=True,
        has_subset=True,
    ),
    "peel": Method(
        "Peel",
        "Also brings back faint vessels that streaks bury. Slower.",
        "pa_tui.methods.peel.cleaner:Peel",
        PeelSettings,
        depends_on=("seed", "peel"),
        has_losses=True,
        keeps_ratios=True,
    ),
    "pat-adn": Method(
        "PAT-ADN",
        "A network trained for one array. On another it can invent anatomy.",
        "pa_tui.methods.pat_adn.cleaner:PatAdn",
        PatAdnSettings,
        depends_on=("pat_adn.checkpoint", "pat_adn.authors_scaling", "pat_adn.authors_size"),
        files={"pat_adn.checkpoint": "pa_tui.methods.pat_adn.catalog:find_checkpoint"},
    ),
    "ubp": Method("UBP", "The direct image, with no cleaning."),
}
SUBSET_METHODS = tuple(name for name, method in METHODS.items() if method.has_subset)


def method_given(method: str, overridden: Collection[str]) -> str:
    """The method that runs when those dotted keys are overridden.

    Who sets a subset size wants to see its effect, which `auto` would hide behind peel's image.
    """
    return "zs-a2a" if method == "auto" and "zs_a2a.subset" in overridden else method
