"""Charts as inline SVG, and the heat maps' colours.

Names stay in the HTML around a chart, where the browser wraps them and finds a font for them.
"""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import count
from math import ceil, log10
from typing import Any

from markupsafe import Markup
from matplotlib import colormaps, dates, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .boards import Ranking
from .findings import Trend

_ACCENT, _MUTED, _GRID, _TEXT = "#1d5fa8", "#8b95a1", "#e3e6ea", "#5b6570"
_HEAT = LinearSegmentedColormap.from_list("heat", ["#eda566", "#f7f5f0", "#7fb2e0"])
# Text stays text, and with a fixed salt the same runs give the same page.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "newseval",
    "font.size": 11.5,
    "text.usetex": False,
}
_POINTS = 72
_STRIP = 300


def heat(position: float) -> str:
    """The colour for a position from -1 (weak) to 1 (strong)."""
    return to_hex(_HEAT(min(max((position + 1) / 2, 0.0), 1.0)))


def line_colour(place: int) -> str:
    # tab20 pairs each colour with a lighter one; the strong ones go first.
    return to_hex(colormaps["tab20"](place * 2 % 20 + place // 10 % 2))


class Charts:
    """Draws the charts of one page, whose ids must not clash."""

    def __init__(self) -> None:
        self._numbers = count()

    def intervals(self, ranking: Ranking) -> tuple[Markup, list[Markup]]:
        """An axis, and a strip for each run's interval, to stand in a table's column."""
        rows = [(each.estimate, each.score in ranking.contenders) for each in ranking.standings]
        scale = ranking.standings[0].score.headline.scale
        locator = ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
        ticks = locator.tick_values(min(each.low for each, _ in rows), max(each.high for each, _ in rows))
        digits = max(0, ceil(-log10(ticks[1] - ticks[0]) - 1e-9))
        low, high = max(ticks[0], scale.low), min(ticks[-1], scale.high)
        ticks = [tick for tick in ticks if low - 1e-9 <= tick <= high + 1e-9]

        def place(value: float) -> float:
            return 0.06 + 0.88 * (value - low) / (high - low)

        with rc_context(_STYLE):
            axis = _figure(_STRIP, 16)
            for tick in ticks:
                axis.text(place(tick), 0.2, f"{tick:.{digits}f}", ha="center", color=_TEXT)
            strips = []
            for each, contender in rows:
                strip, colour = _figure(_STRIP, 28), _ACCENT if contender else _MUTED
                for tick in ticks:
                    strip.add_artist(Line2D([place(tick)] * 2, [0, 1], color=_GRID, linewidth=1))
                bar = [place(each.low), place(each.high)]
                strip.add_artist(Line2D(bar, [0.5, 0.5], color=colour, linewidth=3, solid_capstyle="round"))
                dot = Line2D(
                    [place(each.value)], [0.5], marker="o", ms=11, color=colour, mec="white", mew=1.5
                )
                strip.add_artist(dot)
                strips.append(self._inline(strip))
            return self._inline(axis), strips

    def curves(self, trends: Sequence[Trend], colours: Mapping[str, str]) -> Markup:
        with rc_context(_STYLE | {"font.size": 13}):
            figure = _figure(500, 270)
            axes = figure.add_axes((0.095, 0.11, 0.85, 0.86))
            days: list[float] = []
            lines = [(trend, colours[trend.score.name]) for trend in trends]
            for trend, colour in lines:
                months = [*map(_day, trend.smoothed)]
                marker = "o" if len(months) < 13 else None
                axes.plot(months, [*trend.smoothed.values()], color=colour, linewidth=2, marker=marker, ms=4)
                days += months
            first, last = min(days) - 20, max(days) + 20
            for place, (trend, colour) in enumerate(lines):
                if trend.cutoff and first <= _day(trend.cutoff) <= last:
                    # Shifted dashes let models with the same cutoff both show.
                    axes.axvline(
                        _day(trend.cutoff), color=colour, linewidth=1.3, linestyle=(place * 3, (3, 3))
                    )
            _style_time_axes(axes, first, last)
            return self._inline(figure)

    def _inline(self, figure: Figure) -> Markup:
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", facecolor="none", bbox_inches=figure.bbox_inches)
        svg = buffer.getvalue()
        # The style element would apply to the whole page, and the metadata holds the time.
        svg = re.sub(r"<(metadata|style).*?</\1>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
        svg = re.sub(r"<svg.*?(viewBox=\S+ \S+ \S+ \S+).*?>", r'<svg \1 aria-hidden="true">', svg, count=1)
        svg = re.sub(r'( id="|href="#|url\(#)', rf"\1c{next(self._numbers)}-", svg)
        return Markup(" ".join(svg.split()))


def _figure(width: int, height: int) -> Figure:
    return Figure(figsize=(width / _POINTS, height / _POINTS), dpi=_POINTS)


def _day(month: str) -> float:
    return float(dates.date2num(date(int(month[:4]), int(month[5:7]), 1)))


def _style_time_axes(axes: Axes, first: float, last: float) -> None:
    months = round((last - first) / 30.4)
    yearly = months > 30
    axes.set_xlim(first, last)
    low, high = axes.get_ylim()
    # Too close a view would make noise look like a trend.
    room = max(0, 0.2 - (high - low)) / 2
    axes.set_ylim(max(low - room, -0.005), min(high + room, 1.005))
    axes.xaxis.set_major_locator(
        dates.YearLocator(1 + months // 110) if yearly else dates.MonthLocator(interval=1 + months // 6)
    )
    axes.xaxis.set_major_formatter(dates.DateFormatter("%Y" if yearly else "%Y-%m"))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=_GRID)
    axes.set_axisbelow(True)
    axes.tick_params(colors=_TEXT, length=0, pad=6)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_MUTED)
