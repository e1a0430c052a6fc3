"""Figures for the plotting methods. matplotlib is imported only when one is called."""

from typing import Any

import numpy as np


def axes_for(ax: Any, panels: int = 1, figsize: tuple[float, float] | None = None) -> tuple[Any, Any]:
    """Return the figure and the axes to draw on: the user's, or new `panels`, up to three to a row."""
    if ax is None:
        import matplotlib.pyplot as plt

        if panels > 3 and figsize is None:
            columns = 2 if panels == 4 else 3
            rows = -(-panels // columns)
            figure = plt.figure(figsize=(1 + 3.5 * columns, 3 * rows), layout="constrained")
            return figure, np.array([figure.add_subplot(rows, columns, 1 + place) for place in range(panels)])
        return plt.subplots(1, panels, figsize=figsize or (1.5 + 3.5 * panels, 3.4), layout="constrained")
    axes = np.ravel(ax)
    if len(axes) != panels:
        raise ValueError(f"This plot has {panels} panels, so ax= needs {panels} axes, not {len(axes)}.")
    return axes[0].figure, axes[0] if panels == 1 else axes
