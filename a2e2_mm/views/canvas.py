"""What all figures share: colours that colour-blind readers tell apart, fonts and file formats."""

from __future__ import annotations

import io
import warnings
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

import numpy as np
import pypdfium2
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from PIL import ImageFont
from rich.cells import cell_len

# Okabe and Ito's palette, without its yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
ORANGE, PURPLE, GREY = "#d55e00", "#5e3c99", "#8a8a8a"
DPI, FONT_SIZE = 110, 9
MAX_NAME = 22
FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")


@contextmanager
def figure_style() -> Iterator[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    style = {
        "font.family": [name for name in FONTS if name in installed],
        "font.size": FONT_SIZE,
        "savefig.bbox": "standard",
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "text.parse_math": False,  # Class names are text, whatever they hold.
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "axes.titley": 1.0,  # Or each title is placed by measuring every tick.
        "legend.frameon": False,
    }
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float, height: float, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    figure = Figure(figsize=(width, height), dpi=DPI, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def placed_figure(width: float, height: float, *panels: Sequence[float]) -> Any:
    """Each panel is its left, bottom, right and top, in inches from the lower left corner.

    A layout engine would find these itself, in a third of the time that a figure takes.
    """
    figure = Figure(figsize=(width, height), dpi=DPI)
    boxes = (np.divide(panel, (width, height) * 2) for panel in panels)
    return figure, [figure.add_axes((*box[:2], *(box[2:] - box[:2]))) for box in boxes]


def short_name(name: str) -> str:
    line = " ".join(name.split())
    return line if len(line) <= MAX_NAME else f"{line[: MAX_NAME - 1]}…"


def inches_for(texts: Iterable[str]) -> float:
    """The width of the longest text. The font that measures it lacks the wide Asian letters."""
    font = label_font(10 * FONT_SIZE)
    points = (font.getlength(text) / 10 + 4 * (cell_len(text) - len(text)) for text in texts)
    return 1.05 * max(points, default=0) / 72


def save_figure(figure: Figure, path: Path) -> None:
    # While a figure has a layout engine, every save draws it twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    path.with_suffix(".pdf").write_bytes(pdf.getvalue())
    # PDFium makes pixels of it five times as fast as Matplotlib would draw it again.
    with closing(pypdfium2.PdfDocument(pdf.getvalue())) as document:
        document[0].render(scale=DPI / 72).to_pil().save(path.with_suffix(".png"), compress_level=2)


@lru_cache(maxsize=None)
def label_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(font_manager.findfont(FONTS[0])), size)
