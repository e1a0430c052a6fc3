"""The generalised ERGM, for networks with a real weight on every pair."""
