"""Models in which each node has a hidden block or position: block models and graphons."""
