"""Measure how far adaptive estimates are from the exact ones, in standard errors.

    python benchmarks/adaptive_accuracy.py [LOG ...]

CHOICEMODELS_NET_DATA must name the folder of reference data.
"""

import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from paper_data import FORMULA, TABLE_1

import choicemodels_net as cmn

FILES = {
    "CollegeMsg": "collegemsg",
    "Enron": "enron.events",
    "Bitcoin OTC": "bitcoin_otc",
    "MathOverflow": "mathoverflow",
}
SEEDS = 3


def compare(name, label, formula):
    log = cmn.EventLog(
        pd.read_csv(Path(os.environ["CHOICEMODELS_NET_DATA"]) / f"events/{FILES[name]}.csv.gz"),
        available="all",
    )
    if name == "Bitcoin OTC":  # no pair ever repeats
        formula = " + ".join(
            term for term in formula.split(" + ") if "repeat" not in term and term != "log_recip"
        )
    start = time.process_time()
    fits = [cmn.ConditionalLogit(formula, log, sampling="adaptive", seed=seed).fit() for seed in range(SEEDS)]
    seconds = (time.process_time() - start) / SEEDS
    # From so near, one exact Newton step is off by a negligible share of a standard error.
    exact, near = (
        cmn.ConditionalLogit(formula, log, sampling="exact"),
        np.mean([fit.params for fit in fits], axis=0),
    )
    cov = np.linalg.inv(exact.information(near))
    errors = np.sqrt(np.diag(cov))
    distances = np.array([(fit.params - near - cov @ exact.score(near)) / errors for fit in fits])
    stated = max((fit.sampling_error / errors).max() for fit in fits)
    counts = [int(count) for fit in fits for count in re.findall(r"\d+", fit.sampling)]
    draws = " to ".join(map(str, sorted({min(counts), max(counts)})))
    root_mean_square = np.sqrt(np.mean(distances**2))
    return [
        name,
        label,
        draws,
        *(f"{x:.2f}" for x in (np.abs(distances).max(), root_mean_square, stated)),
        f"{seconds:.0f}",
    ]


if __name__ == "__main__":
    header = [
        "Log",
        "Formula",
        "Draws",
        "Largest distance",
        "Root mean square",
        "Largest stated noise",
        "CPU seconds",
    ]
    formulas = {"section 4.1": FORMULA, "Table 1": TABLE_1}
    print_table(
        header, (compare(name, *formula) for name in sys.argv[1:] or FILES for formula in formulas.items())
    )
