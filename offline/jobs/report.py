"""A job's findings as one self-contained HTML page, with its tables as CSV."""

import base64
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import pandas as pd
import pyarrow as pa

from herdstream.records.errors import InputError
from herdstream.streams.export.safe_csv import write_csv
from herdstream.streams.export.tables import Export

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

PAGE = "report.html"
ROWS_SHOWN, COLUMNS_SHOWN = 40, 16
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")

Draw = Callable[["Figure"], object]


class _Block(NamedTuple):
    kind: str
    text: str
    name: str = ""


@dataclass
class Report:
    title: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    # For a job whose posterior holds more than its table of draws.
    posterior: "Callable[[], xr.Dataset] | None" = None
    _blocks: list[_Block] = field(default_factory=list)
    _drawings: dict[str, tuple[Draw, tuple[float, float]]] = field(default_factory=dict)
    _files: dict[str, Callable[[Path], object]] = field(default_factory=dict)

    def section(self, title: str) -> None:
        self._blocks.append(_Block("section", title))

    def text(self, paragraph: str) -> None:
        self._blocks.append(_Block("text", paragraph))

    def table(self, name: str, frame: pd.DataFrame, caption: str = "", *, shown: bool = True) -> None:
        """It is written as NAME.csv, without its index. The page shows its first rows, or only links to it."""
        name = self._unused(name, self.tables)
        self.tables[name] = frame
        self._blocks.append(_Block("table" if shown else "link", caption, name if shown else f"{name}.csv"))

    def figure(
        self, name: str, draw: Draw, caption: str = "", *, size_in: tuple[float, float] = (9, 4.5)
    ) -> None:
        """`draw` fills an empty figure, and is called only when the figure is wanted."""
        name = self._unused(name, self._drawings)
        self._drawings[name] = draw, size_in
        self._blocks.append(_Block("figure", caption, name))

    def file(self, name: str, write: Callable[[Path], object], caption: str = "") -> None:
        name = self._unused(name, self._files)
        self._files[name] = write
        self._blocks.append(_Block("link", caption, name))

    @staticmethod
    def _unused(name: str, taken: dict[str, Any]) -> str:
        """Names may hold users' text, and become the names of files."""
        safe = re.sub(r"[^\w.-]", "_", name).lstrip(".")[-100:]
        while safe.casefold() in map(str.casefold, taken):
            safe = f"_{safe}"
        return safe

    @property
    def figure_names(self) -> list[str]:
        return list(self._drawings)

    def drawn(self, name: str) -> "Figure":
        from matplotlib.figure import Figure

        if name not in self._drawings:
            raise InputError(f"there is no figure {name!r}. There are: {', '.join(self._drawings)}")
        draw, size_in = self._drawings[name]
        with _style():
            figure = Figure(figsize=size_in, layout="constrained")
            draw(figure)
        return figure

    def _png(self, name: str) -> str:
        image = io.BytesIO()
        with _style():
            self.drawn(name).savefig(image, format="png", dpi=130, metadata={"Software": None})
        return base64.b64encode(image.getvalue()).decode()

    def write_parts(self, folder: Path) -> Callable[[dict[str, Any]], None]:
        """Do all that can fail. The function that comes back adds the page, given the job's summary."""
        from jinja2 import Environment

        for name, frame in self.tables.items():
            with (folder / f"{name}.csv").open("wb") as out:
                write_frame(frame, out)
        for name, write in self._files.items():
            write(folder / name)
        images = {name: self._png(name) for name in self._drawings}
        template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
            files(__package__).joinpath("report.html").read_text(encoding="utf-8")
        )

        def write_page(summary: dict[str, Any]) -> None:
            page = template.render(
                title=self.title,
                blocks=self._blocks,
                images=images,
                tables=self.tables,
                first_rows=_first_rows,
                summary=summary,
            )
            (folder / PAGE).write_text(page, encoding="utf-8")

        return write_page


def _style() -> Any:
    import matplotlib as mpl
    from cycler import cycler

    return mpl.rc_context(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "font.size": 9,
            "date.converter": "concise",
        }
    )


def as_label(text: object) -> str:
    """Users' text for a plot, where two dollar signs would start a formula and `_` hide it from the legend."""
    return re.sub("^_", " _", str(text).replace("$", r"\$"))


def write_frame(frame: pd.DataFrame, out: BinaryIO) -> None:
    """As CSV that a spreadsheet can open safely, without the index."""
    columns = []
    for _, series in frame.items():
        series = series.infer_objects()
        is_text = series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype)
        column = pa.array(series.astype("string"), pa.string()) if is_text else pa.array(series)
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", "UTC"), safe=False)
        columns.append(column)
    table = pa.table(columns, list(map(str, frame.columns)))
    write_csv(Export(table.schema, [table]), out)


def _first_rows(frame: pd.DataFrame) -> tuple[list[str], list[list[tuple[str, bool]]]]:
    """The names, and each cell with whether it is a number. Empty columns would push others off the page."""
    shown = frame.iloc[:ROWS_SHOWN]
    is_filled = [shown.empty or any(_cell(value)[0] for value in column) for _, column in shown.items()]
    shown = shown.loc[:, is_filled].iloc[:, :COLUMNS_SHOWN]
    return list(map(str, shown.columns)), [list(map(_cell, row)) for row in shown.itertuples(index=False)]


def _cell(value: Any) -> tuple[str, bool]:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "", False
    if pd.api.types.is_bool(value):
        return "yes" if value else "no", False
    if pd.api.types.is_integer(value) or (pd.api.types.is_float(value) and 1000 <= abs(float(value)) < 1e12):
        return f"{value:,.0f}", True
    if pd.api.types.is_float(value):
        return f"{value:.4g}", True
    return (f"{value:%Y-%m-%d %H:%M:%S}" if isinstance(value, pd.Timestamp) else str(value)), False
