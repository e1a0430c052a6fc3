"""Models in which pairs of nodes are independent, given an effect of each node: p0, p1 and p2."""
