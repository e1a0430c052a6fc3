"""The methods of results that check a fit."""


class Checks:
    """Diagnostics, simulation and plots of a fitted choice model."""
