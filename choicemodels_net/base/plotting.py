"""Figures for the plotting methods. matplotlib is imported only when one is called."""

from typing import Any

import numpy as np


def axes_for(ax: Any, panels: int = 1, figsize: tuple[float, float] | None = None) -> tuple[Any, Any]:
    """Return the figure and the axes to draw on: the user's, or a new row of `panels`."""
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(1, panels, figsize=figsize or (1.5 + 3.5 * panels, 3.4), layout="constrained")
    axes = np.ravel(ax)
    if len(axes) != panels:
        raise ValueError(f"This plot has {panels} panels, so ax= needs {panels} axes, not {len(axes)}.")
    return axes[0].figure, axes[0] if panels == 1 else axes
