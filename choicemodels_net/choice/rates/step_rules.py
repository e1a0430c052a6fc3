"""Gauss's rules for a sum over consecutive steps, in the log of their age.

An integral, even one shifted by half a step, is far from such a sum where a term fades within a few steps. These rules
belong to the sum itself. They need no more points than those of the integral, and are exact with one for each step.

References
----------
Golub, G. H. and Welsch, J. H. (1969). Calculation of Gauss quadrature rules. Mathematics of Computation 23.
"""

import numpy as np

_RUNS = 24  # into which a sum's steps are first gathered, with three points each
_AT_ONCE = 2_000  # rules


def step_rules(first_age: np.ndarray, n_steps: np.ndarray, n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Make a rule with fewer points than steps for each of some sums, given the age of its first step in steps.

    Returns, as sums by points, how many steps each point lies after the first, and how many it stands for.
    """
    # Most sums begin just after an event, so many are alike.
    distinct, own = np.unique(first_age.astype(np.float32) + 1j * n_steps, return_inverse=True)
    parts = np.array_split(distinct, -(-len(distinct) // _AT_ONCE))
    places, weights = np.hstack([_rules(part.real[:, None], part.imag[:, None], n_points) for part in parts])
    return places[own], weights[own]


def _gathered(first_age: np.ndarray, n_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Stand in for the steps by three points in each of some short runs, which sum any quintic exactly."""
    edges = np.round(first_age * np.expm1(np.log1p(n_steps / first_age) * np.linspace(0, 1, _RUNS + 1)))
    size, middle = np.diff(edges), (edges[:, :-1] + edges[:, 1:] - 1).clip(0) / 2
    spread = np.sqrt((3 * size**2 - 7).clip(0) / 20)
    outer = size * (size**2 - 1) * 5 / (6 * (3 * size**2 - 7))
    return np.hstack([middle - spread, middle, middle + spread]), np.hstack([outer, size - 2 * outer, outer])


def _rules(first_age: np.ndarray, n_steps: np.ndarray, n_points: int) -> np.ndarray:
    places, counts = _gathered(first_age, n_steps)
    length = np.log1p((n_steps - 1) / first_age)
    points, mass = np.log1p(places / first_age) / length, counts / (first_age + places)
    # The recurrence of the polynomials that are orthogonal under that mass. Its eigenvalues are the nodes.
    recurrence = np.zeros((len(points), n_points + 1, n_points + 1))
    earlier, current, norm = np.zeros_like(mass), np.sqrt(mass / mass.sum(axis=1, keepdims=True)), 0.0
    for degree in range(n_points):
        mean = (points * current**2).sum(axis=1, keepdims=True)
        following = (points - mean) * current - norm * earlier
        norm = np.linalg.norm(following, axis=1, keepdims=True)
        recurrence[:, degree : degree + 2, degree] = np.hstack([mean, norm])
        earlier, current = current, following / np.maximum(norm, 1e-300)
    nodes, vectors = np.linalg.eigh(recurrence[:, :-1, :-1])
    places = first_age * np.expm1(nodes * length)
    weights = vectors[:, 0] ** 2 * (first_age + places)
    return np.array([places.clip(0, n_steps - 1), weights * n_steps / weights.sum(axis=1, keepdims=True)])
