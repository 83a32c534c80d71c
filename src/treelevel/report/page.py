"""One self-contained HTML page, with its plots beside it as PDF."""

import base64
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import mplhep
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

import treelevel
from treelevel.files import PathLike, write_files

# Petroff's colours (arXiv:2107.02270), which stay apart for colour-blind readers.
COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70")

_STYLE = {
    **mplhep.style.ROOT,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.linewidth": 1.0,
    "axes.labelsize": 12,
    "axes.titlesize": 12,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.07,
    "font.size": 11,
    "legend.fontsize": 10,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "mathtext.fontset": "dejavusans",
    "font.sans-serif": ["DejaVu Sans"],
    "pdf.fonttype": 42,
    **{f"{axis}tick.labelsize": 10 for axis in "xy"},
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3 for axis in "xy"},
}


@contextmanager
def plot_style() -> Iterator[None]:
    """The field's style, as a `with` block or a decorator around code that draws."""
    with matplotlib.style.context(_STYLE):
        yield


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (4.8, 3.7), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, each of `size` inches. `options` go to `Figure.subplots`."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def plain(text: str) -> str:
    """A user's text for a plot label, where a dollar sign would start a formula."""
    return text.replace("$", r"\$")


def _cell(value: Any) -> str:
    is_float = isinstance(value, Real) and not isinstance(value, Integral)
    return f"{value:.4g}" if is_float else str(value)


class Report:
    """Collects a page from top to bottom. All text is escaped. Reports can be pickled."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def section(self, title: str) -> None:
        self._blocks.append({"kind": "section", "text": title})

    def text(self, text: str, *, warning: bool = False) -> None:
        self._blocks.append({"kind": "warning" if warning else "text", "text": text})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        cells = [[_cell(value) for value in row] for row in rows]
        self._blocks.append({"kind": "table", "header": list(header), "rows": cells})

    def figure(self, figure: Figure, name: str, caption: str = "") -> None:
        """Add a plot. It is also written as plots/NAME.pdf."""
        png, pdf = io.BytesIO(), io.BytesIO()
        with plot_style():
            figure.savefig(png, format="png", dpi=120)
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        self._blocks.append(
            {
                "kind": "figure",
                "name": re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:100],
                "text": caption,
                "width": round(96 * figure.get_figwidth()),
                "png": base64.b64encode(png.getvalue()).decode(),
                "pdf": pdf.getvalue(),
            }
        )

    def extend(self, other: Report) -> None:
        """Append all that `other` holds."""
        self._blocks += other._blocks

    def write(self, folder: PathLike) -> Path:
        """Write report.html and plots/*.pdf, and return the page's path."""
        figures = [block for block in self._blocks if block["kind"] == "figure"]
        plots = {Path(folder, "plots", f"{block['name']}.pdf"): block["pdf"] for block in figures}
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("treelevel.report", "."), autoescape=True, trim_blocks=True
        )
        html = templates.get_template("page.html").render(
            title=self.title, blocks=self._blocks, version=treelevel.__version__
        )
        page = Path(folder, "report.html")
        write_files({**plots, page: html.encode()})
        return page
