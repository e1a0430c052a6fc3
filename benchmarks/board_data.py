"""Tables and logs of any size. They share no generator with the data that the code was tuned on."""

import numpy as np
import pandas as pd


def choice_table(n_choices, n_rows=10, n_terms=8, levels=0, classes=1):
    """Return a table of normal terms, its formula, and a factor of many `levels` if asked.

    Ten choices make one person, who belongs to one of the `classes`.
    """
    rng, size = np.random.default_rng(n_choices), n_choices * n_rows
    x, choice = rng.normal(size=(size, n_terms)), np.repeat(np.arange(n_choices), n_rows)
    table = pd.DataFrame(x, columns=[f"x{term}" for term in range(n_terms)])
    formula, params = "chosen ~ " + " + ".join(table), rng.normal(size=(n_terms, classes)) * 2 / n_terms**0.5
    utility = (x @ params)[np.arange(size), choice // 10 % classes] + rng.gumbel(size=size)
    if levels:
        table["kind"], formula = rng.integers(levels, size=size), f"{formula} + C(kind)"
        utility += 0.3 * rng.normal(size=levels)[table["kind"]]
    best = np.repeat(utility.reshape(-1, n_rows).max(axis=1), n_rows)
    return table.assign(chosen=utility == best, choice=choice, person=choice // 10), formula


def events(n_events, to_hub=0.0, n_times=None):
    """Return messages in groups of 30, with 20 for each node. Half repeat or answer an earlier one."""
    rng, n_nodes = np.random.default_rng(n_events), max(n_events // 20, 30)
    sender = (n_nodes * rng.random(n_events) ** 1.5).astype(int)
    near, far = sender // 30 * 30 + rng.integers(30, size=n_events), n_nodes * rng.random(n_events) ** 2
    receiver = np.where(rng.random(n_events) < 0.7, np.minimum(near, n_nodes - 1), far.astype(int))
    receiver[rng.random(n_events) < to_hub] = 0
    pairs, position = np.column_stack([sender, receiver]), np.arange(n_events)
    again = rng.random(n_events) < 0.5
    pairs[again] = pairs[(position * (1 - rng.random(n_events) ** 3)).astype(int)[again]]
    answers = again & (rng.random(n_events) < 0.3)
    pairs[answers] = pairs[answers, ::-1]
    time = np.cumsum(rng.integers(1, 60, n_events)) if n_times is None else position * n_times // n_events
    frame = pd.DataFrame(rng.permutation(n_nodes)[pairs], columns=["sender", "receiver"])
    return frame.assign(time=time, amount=rng.lognormal(size=n_events))


def people(n_events):
    """Return attributes of the nodes of `events`."""
    rng, n_nodes = np.random.default_rng(0), max(n_events // 20, 30)
    columns = {"age": rng.integers(18, 70, n_nodes), "team": rng.choice(list("abcd"), n_nodes)}
    return pd.DataFrame({"node": range(n_nodes), **columns})


def with_text(frame):
    """Spell ids and times as a CSV file would."""
    times = (pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["time"], "s")).astype(str)
    return frame.assign(
        **{end: "user" + frame[end].astype(str) for end in ("sender", "receiver")}, time=times
    )
