"""The `plot` method and the notebook HTML of results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from labelkit.charts.specs import Chart
from labelkit.core.errors import InputError, format_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plottable(ABC):
    @property
    @abstractmethod
    def charts(self) -> Mapping[str, Chart]:
        """The charts that `plot` accepts, by name."""

    def plot(self, chart: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the entry of `charts` named `chart` (default: the first) on `ax` (default: new axes)."""
        from labelkit.charts.drawing import draw_chart  # matplotlib is slow to import

        charts = self.charts
        name = next(iter(charts), None) if chart is None else chart
        if name is None or name not in charts:
            raise InputError(
                f"There is no chart {name!r}; valid values of chart: {format_values(charts) or 'none'}."
            )
        return draw_chart(charts[name], ax)


def render_notebook_html(
    heading: str, tables: Mapping[str, pd.DataFrame], notes: tuple[str, ...] = ()
) -> str:
    """Render a result for a notebook, with all text escaped.

    Args:
        heading: The first line, in bold.
        tables: The tables by title, of which the first 10 rows are shown.
        notes: Paragraphs between the heading and the tables.
    """
    elements = [f"<p><b>{escape(heading)}</b></p>", *(f"<p>{escape(note)}</p>" for note in notes)]
    for title, table in tables.items():
        elements += [
            f"<p>{escape(title)}</p>",
            table.head(10).to_html(float_format="{:.3f}".format, border=0),
        ]
    # The classes keep MathJax from typesetting labels that hold dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'
