"""Models of whole networks."""
