"""How often the 95% intervals of ERGM and TERGM hold the truth.

python benchmarks/ergm_coverage.py [NAME ...]
"""

import sys
from functools import partial

import numpy as np
from ergm import no_ties
from measure import print_table

import choicemodels_net as cmn

GWESP = "edges + nodematch('group') + gwesp(0.25, fixed=TRUE)"
SEPARABLE = "Form(~edges + mutual + transitiveties) + Persist(~edges + mutual)"
QUICK = {"mc_error": 0.1}


def holds(results, truth):
    bounds = results.conf_int().to_numpy()
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


def static(formula, n, truth, options, seed, blocks=None):
    network = cmn.ERGM(formula, no_ties(n, groups=4), blocks=blocks).simulate(truth, seed=seed, n_jobs=1)[0]
    return holds(cmn.ERGM(formula, network, blocks=blocks).fit(seed=seed + 10**6, n_jobs=1, **options), truth)


def temporal(count, n, options, seed):
    truth = [-np.log(n), 2, 0.3, 0, 1]
    waves = cmn.ERGM("edges", no_ties(n, True)).simulate([np.log(2.5 / n)], seed=seed, n_jobs=1)
    for t in range(count):
        waves += cmn.TERGM(SEPARABLE, [waves[-1]] * 2).simulate(
            truth, seed=1000 * seed + t, n_jobs=1, sweeps=60
        )[0]
    return holds(cmn.TERGM(SEPARABLE, waves).fit(seed=seed + 10**6, n_jobs=1, **options), truth)


def band(term, name, truth, seed):
    network = cmn.ERGM(f"edges + {term}(0.5, fixed=TRUE)", no_ties(100)).simulate(truth, seed=seed, n_jobs=1)[
        0
    ]
    curve = cmn.ERGM(f"edges + {name}()", network).fit(seed=seed + 10**6, n_jobs=1, **QUICK).curves()[name]
    true = truth[1] * np.exp(0.5) * (1 - (1 - np.exp(-0.5)) ** curve.index)
    return [((curve["lower"] <= true) & (true <= curve["upper"])).all()]


def random_effects(seed):
    empty = no_ties(24)
    empty.nodes["effect"] = np.random.default_rng(seed).normal(0, 0.7, 24)
    formula, truth = "edges + gwesp(0.2, fixed=TRUE)", [-2, 0.4]
    network = cmn.ERGM(f"{formula} + nodecov('effect')", empty).simulate([*truth, 1], seed=seed, n_jobs=1)[0]
    results = cmn.ERGM(formula, network, random_effects=True).fit(
        seed=seed + 10**6, n_jobs=1, draws=250, chains=2
    )
    low, high = np.quantile(results.draws["sd(sociality)"], [0.025, 0.975])
    return [*holds(results, truth), low <= 0.7 <= high]


STUDIES = {
    "mle": (300, partial(static, GWESP, 150, [-5, 1.2, 1], QUICK)),
    "decay": (300, partial(static, "edges + gwesp", 150, [-4.6, 1, 0.4], QUICK)),
    "mple": (200, partial(static, GWESP, 150, [-5, 1.2, 1], {"method": "mple", "draws": 100})),
    "mple-large": (160, partial(static, GWESP, 2000, [-7, 1.2, 1.6], {"method": "mple"})),
    "bayes": (100, partial(static, GWESP, 50, [-3.6, 1.2, 0.5], {"method": "bayes", "draws": 250})),
    "random-effects": (30, random_effects),
    "blocks": (
        60,
        partial(
            static, "edges + gwesp(0.25, fixed=TRUE)", 200, [-2.8, 0.6, -6], QUICK, blocks=np.arange(200) % 10
        ),
    ),
    "tergm": (40, partial(temporal, 2, 80, QUICK)),
    "tergm-mple": (100, partial(temporal, 2, 80, {"method": "mple", "draws": 60})),
    "tergm-resampled": (80, partial(temporal, 20, 30, {"method": "mple", "draws": 100})),
    "smooth-esp": (40, partial(band, "gwesp", "smooth_esp", [-3.8, 0.8])),
    "smooth-degree": (40, partial(band, "gwdegree", "smooth_degree", [-3, -1.5])),
}


def row(name):
    repeats, study = STUDIES[name]
    held = []
    for seed in range(repeats):
        try:
            held.append(study(seed))
        except cmn.DegeneracyError:
            print(f"{name}: degenerate at seed {seed}", file=sys.stderr)
    shares = np.mean(held, axis=0)
    return [
        name,
        f"{len(held)} of {repeats}",
        f"{shares.mean():.1%}",
        ", ".join(f"{share:.0%}" for share in shares),
    ]


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or STUDIES:
        rows.append(row(name))
        print(*rows[-1], file=sys.stderr, flush=True)
    print_table(["Study", "Fitted", "Coverage", "By parameter"], rows)
