"""Choice tables of awkward shapes, fitted by us and by each peer. Peers get their input ready-made."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import pandas as pd
from board_data import choice_table
from measure import Comparison, Measurement, measure, measure_peer

LIMIT = 20  # seconds after which a peer is stopped


def terms_of(table):
    """Return the terms as columns, and the size of a choice set."""
    x = table.filter(regex=r"x\d")
    if "kind" in table:
        x = x.join(pd.get_dummies(table["kind"], prefix="x", drop_first=True, dtype=float))
    return x, len(table) // table["choice"].nunique()


def ours(table, formula):
    import choicemodels_net as cmn

    def fit(rows=table):
        return cmn.ConditionalLogit(formula, rows, "choice").fit().params.to_numpy()

    fit(table[table["choice"] < max(table["choice"].max() // 10, 50)])
    return fit


def xlogit(table, formula):
    from xlogit import MultinomialLogit

    x, size = terms_of(table)
    inputs = x.to_numpy(), table["chosen"].to_numpy(), list(x), np.arange(len(x)) % size, table["choice"]

    def fit():
        model = MultinomialLogit()
        model.fit(*inputs, verbose=0)
        return model.coeff_

    return fit


def choicemodels(table, formula):
    from choicemodels import MultinomialLogit

    sys.setrecursionlimit(10_000)  # patsy recurses once for each term
    x = terms_of(table)[0]
    data, expression = x.assign(choice=table["choice"], chosen=table["chosen"] * 1), " + ".join(x) + " - 1"
    return lambda: np.array(MultinomialLogit(data, expression, "choice", "chosen").fit().fitted_parameters)


def statsmodels(table, formula):
    from statsmodels.discrete.conditional_models import ConditionalLogit

    x = terms_of(table)[0]
    return lambda: ConditionalLogit(table["chosen"] * 1, x, groups=table["choice"]).fit().params.to_numpy()


def prepare(tool, shape, n_fits):
    warnings.simplefilter("ignore")
    fit = tool(*choice_table(**shape))

    def job():
        signal.alarm(LIMIT)
        with contextlib.redirect_stdout(io.StringIO()):
            return [fit() for _ in range(n_fits)][-1]

    return job


def measure_clogit(shape, n_fits):
    table = choice_table(**shape)[0]
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.assign(chosen=table["chosen"] * 1).to_csv(file.name, index=False)
        script = os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_suffix(".R")
        output = subprocess.check_output([*script, file.name, str(n_fits)], text=True)
    seconds, peak, *params = map(float, output.split())
    return Measurement(seconds, peak, np.array(params))


SHAPES = {
    "Table: 50,000 choices of 10 rows": ({"n_choices": 50_000}, 1),
    "Table: a million choices of 3 rows": ({"n_choices": 1_000_000, "n_rows": 3, "n_terms": 4}, 1),
    "Table: 100 choices of 100,000 rows": ({"n_choices": 100, "n_rows": 100_000, "n_terms": 3}, 1),
    "Table: 200 terms, 5,000 choices": ({"n_choices": 5_000, "n_terms": 200}, 1),
    "Table: 500 levels, 10,000 choices": ({"n_choices": 10_000, "n_rows": 5, "n_terms": 2, "levels": 500}, 1),
    "Table: 1,000 fits of 200 choices": ({"n_choices": 200, "n_rows": 4, "n_terms": 3}, 1000),
}


def tables():
    for name, (shape, n_fits) in SHAPES.items():
        peers = {}
        # statsmodels and R's clogit take minutes on the larger shapes.
        for tool in [xlogit, choicemodels] + [statsmodels] * (n_fits > 1):
            with contextlib.suppress(BrokenProcessPool):
                peers[tool.__name__] = measure_peer(prepare, tool, shape, n_fits, repeats=2)
        if n_fits > 1 or len(shape) == 1:
            peers["R's clogit"] = measure_clogit(shape, n_fits)
        yield Comparison(name, measure(prepare, ours, shape, n_fits, repeats=2), peers)


def predictions(tool):
    table, formula = choice_table(200_000)
    if tool == "ours":
        import choicemodels_net as cmn

        result = cmn.ConditionalLogit(formula, table, "choice").fit()
        result.predict(table.head(100))
        return lambda: result.predict(table).to_numpy()
    from xlogit import MultinomialLogit

    model, x = MultinomialLogit(), terms_of(table)[0]
    inputs = {"X": x.to_numpy(), "varnames": list(x), "alts": np.arange(len(x)) % 10, "ids": table["choice"]}
    model.fit(y=table["chosen"].to_numpy(), verbose=0, **inputs)
    return lambda: model.predict(return_proba=True, verbose=0, **inputs)[1].ravel()


def predicting():
    ours, peer = measure(predictions, "ours", repeats=3), measure_peer(predictions, "xlogit", repeats=3)
    yield Comparison("Table: predicting 200,000 choices", ours, {"xlogit": peer})
