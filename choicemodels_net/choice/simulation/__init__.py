"""Drawing events from a choice model, one after another."""

from .synthetic import simulate

__all__ = ["simulate"]
