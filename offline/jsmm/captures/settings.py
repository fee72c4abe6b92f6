"""The options of a fit to captures. docs/diffusion.md describes them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from herdstream.offline.jobs.settings import flag
from herdstream.offline.jsmm.settings import Settings
from herdstream.records.errors import InputError

DEFAULT_RADIUS_M = 30.0


# A path, a data frame or None. `__post_init__` says which must be there.
Given = Path | Any


@dataclass(frozen=True, kw_only=True)
class CaptureSettings(Settings):
    RANGES: ClassVar = Settings.RANGES | {
        "trap_radius": (0.01, 100_000),
        "mesh_detail": (0.5, 4),
        "table_detail": (0.5, 3),
    }
    CHOICES: ClassVar = {"scheme": ("accurate", "paper")}

    effort: Given = None
    nodes: Given = None
    triangles: Given = None
    traps: Given = None
    habitat: Given = None
    classes: dict[str, str] | None = None
    baseline: str | None = None
    trap_radius: float | None = None
    mesh_detail: float | None = None
    scheme: str | None = None
    table_detail: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effort is None:
            raise InputError(
                "captures need --effort, a table with a row of day and trap for each time a trap was open"
            )
        has_mesh = self.nodes is not None and self.triangles is not None
        if not has_mesh and (self.traps is None or self.nodes is not None or self.triangles is not None):
            raise InputError(
                "captures need a mesh, as --nodes and --triangles, or else --traps to build one about"
            )
        for name in ("traps", "habitat", "classes", "trap_radius", "mesh_detail") * has_mesh:
            if name in self.given():
                raise InputError(
                    f"{flag(name)} is for building a mesh, and one is given with --nodes and --triangles"
                )
        if not has_mesh and self.habitat is None and (self.classes or self.baseline):
            raise InputError("--class and --baseline name the habitats of a --habitat map, and there is none")
        if self.scheme == "paper" and not has_mesh:
            raise InputError(
                "--scheme paper repeats a fit on a given mesh, so it needs --nodes and --triangles"
            )
