"""What all figures share: colours that colour-blind readers tell apart, fonts and file formats."""

from __future__ import annotations

import warnings
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterator

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from PIL import ImageFont

# Okabe and Ito's palette, without its yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
ORANGE, PURPLE, GREY = "#d55e00", "#5e3c99", "#8a8a8a"
FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")


@contextmanager
def figure_style() -> Iterator[None]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    style = {
        "font.family": [name for name in FONTS if name in installed],
        "font.size": 9,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "text.parse_math": False,  # Class names are text, whatever they hold.
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "legend.frameon": False,
    }
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float, height: float, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def save_figure(figure: Figure, path: Path) -> None:
    # While a figure has a layout engine, every save draws it twice.
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(path.with_suffix(".png"), dpi="figure", pil_kwargs={"compress_level": 3})
    figure.savefig(path.with_suffix(".pdf"))


@lru_cache(maxsize=None)
def label_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(font_manager.findfont(FONTS[0])), size)
