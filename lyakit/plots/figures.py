"""What every figure shares: colours, labels and saving."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D

from lyakit._support import storage
from lyakit._support.errors import LyakitError
from lyakit.results.symbols import UNITS, symbol

# From Okabe & Ito's colour-blind safe palette.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
DATA, GREY = "#333333", "#888888"
PURPLE, YELLOW = "#CC79A7", "#E69F00"
COLOURS = BLUE, ORANGE, GREEN, PURPLE, YELLOW, "#56B4E9", "#000000"
DASHES = "-", "--", "-.", ":"
MARKERS = "osD^vPX"
DPI = 200
MOST_BARS = 300
"""Error bars are drawn for up to so many spectra. With more, they hide the points."""
COLUMN = 4.6, 4.6
"""The size of a figure in inches. Shrunk to a journal's column, its text is 7 points."""


class DisplayableFigure(Figure):
    """A figure that a notebook shows even though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=DPI / 2)
        return image.getvalue()


def panels(
    count: int, columns: int = 3, width: float = 2.6, height: float = 2.3
) -> tuple[Figure, list[Axes]]:
    """A figure of so many panels, each of this size in inches."""
    columns = min(count, 2 if count == 4 else columns)
    rows = math.ceil(count / columns)
    figure = DisplayableFigure((width * columns, height * rows + 0.35), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def style(index: int) -> dict[str, Any]:
    """The colour and the dashes of the method at this place. The dashes tell it apart in grey
    too."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def points(index: int) -> dict[str, Any]:
    """The style of that method's points. They are open, so that one does not hide another."""
    marker = {"marker": MARKERS[index % len(MARKERS)], "markersize": 4.5, "fillstyle": "none"}
    return style(index) | marker | {"linestyle": "none"}


def legend(figure: Figure, labels: Iterable[str], marked: bool = False) -> None:
    """Add a legend above the panels, with the `style` of each label's place, and its `points` if
    `marked`."""
    texts = [literal(label) for label in labels]
    lines = [Line2D([], [], **(points(i) if marked else {}) | style(i)) for i in range(len(texts))]
    columns = max(int(figure.get_figwidth() / (0.8 + 0.085 * max(map(len, texts)))), 1)
    figure.legend(lines, texts, loc="outside upper center", ncols=columns, frameon=False)


def check_image_path(path: storage.PathLike) -> Path:
    path = storage.check_writable(path)
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:
        raise LyakitError(f"Cannot tell the image format of {path}. End it in .png, .pdf or .svg.")
    return path


def finished(figure: Figure, path: storage.PathLike | None) -> Figure:
    """`figure`, saved first if there is a path."""
    if path is not None:
        with storage.replacing(check_image_path(path)) as temporary:
            figure.savefig(temporary, dpi=DPI)
    return figure


def rendered(figure: Figure, image_format: str, dpi: int = DPI) -> bytes:
    """The image of a figure that will not change again. Its layout is fixed from here on, since
    Matplotlib would work that out anew for each format, in a drawing of its own."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(dpi)
        engine.execute(figure)
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
    # Lighter compression takes a third less time, for a tenth more bytes.
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if image_format == "png" else {}
    image = BytesIO()
    figure.savefig(image, format=image_format, dpi=dpi, **options)
    return image.getvalue()


def add_caption(figure: Figure, title: str, flags: Sequence[str], *about: str) -> None:
    """Write the user's `title`, over what the figure is `about` and its `flags`."""
    remarks = ", ".join([*about, *(flag.replace("_", " ") for flag in flags)])
    if lines := [*textwrap.wrap(title, 60, max_lines=1), *textwrap.wrap(remarks, 66)]:
        figure.suptitle(literal("\n".join(lines)), size="small")


def with_unit(name: str, unit: str, log: bool = False, between: str = " ") -> str:
    """A quantity's symbol and its unit; or the name as it is, if it has no symbol."""
    label = symbol(name) or literal(name)
    label = f"log {label}" if log else label
    return f"{label}{between}({unit_label(unit)})" if unit else label


def unit_label(unit: str) -> str:
    return UNITS.get(unit) or literal(unit)


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is, not as mathematics."""
    return re.sub(r"[^\n -~]", lambda found: _drawable(found[0]), text).replace("$", r"\$")


def _drawable(letter: str) -> str:
    """A letter that the fonts lack becomes its Unicode number, as it does in LaTeX."""
    fonts = (get_font(findfont(FontProperties(family=[name]))) for name in rcParams["font.family"])
    is_known = any(font.get_char_index(ord(letter)) for font in fonts)
    return letter if is_known else f"[{ord(letter):04X}]"
