"""The options of a fit to captures. docs/diffusion.md describes them."""

from dataclasses import dataclass
from typing import Any

from herdstream.records.errors import InputError

DEFAULT_RADIUS_M = 30.0


@dataclass(frozen=True)
class CaptureSettings:
    """Tables are paths or data frames."""

    effort: Any = None
    nodes: Any = None
    triangles: Any = None
    traps: Any = None
    habitat: Any = None
    classes: dict[str, str] | None = None
    baseline: str | None = None
    trap_radius: float | None = None
    mesh_detail: float | None = None
    scheme: str | None = None
    table_detail: float | None = None

    def __post_init__(self) -> None:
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
            if getattr(self, name) is not None:
                flag = "class" if name == "classes" else name.replace("_", "-")
                raise InputError(
                    f"--{flag} is for building a mesh, and one is given with --nodes and --triangles"
                )
        if not has_mesh and self.habitat is None and (self.classes or self.baseline):
            raise InputError("--class and --baseline name the habitats of a --habitat map, and there is none")
        if self.scheme not in (None, "accurate", "paper"):
            raise InputError(f"--scheme is accurate or paper, not {self.scheme!r}")
        if self.scheme == "paper" and not has_mesh:
            raise InputError(
                "--scheme paper repeats a fit on a given mesh, so it needs --nodes and --triangles"
            )
        for name, low, high in (
            ("trap_radius", 0.01, 1e5),
            ("mesh_detail", 0.5, 4),
            ("table_detail", 0.5, 3),
        ):
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(
                    f"--{name.replace('_', '-')} must be from {low:g} to {high:g}, not {value:g}"
                )
