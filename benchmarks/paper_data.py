"""The synthetic data and the formulas of Overgoor, Supaniratisai and Ugander (2020)."""

import choicemodels_net as cmn

TERMS = [form + name for form in ("log_", "has_") for name in ("received", "repeat", "recip", "two_paths")]
FORMULA = "chosen ~ " + " + ".join(TERMS)
PARAMS = dict(zip(TERMS, [0.5, 2, 2, 2, 1, 4, 4, 4], strict=True))
MODE_PARAMS = {
    "local": dict(zip(TERMS, [0.5, 1, 1, 1, 0.5, 1, 1, 1], strict=True)),
    "rest": dict(zip(TERMS, [1, 0, 0, 0, 1, 0, 0, 0], strict=True)),
}
SHARES = {"local": 0.75, "rest": 0.25}
TABLE_1 = (
    "chosen ~ log_deg + log_recency_received + log_recency_sent + log_recency_repeat + log_recency_recip"
    " + log_two_paths + has_received + has_deg + has_repeat + has_two_paths"
)
SIZE = {"n_nodes": 5_000, "n_seed_events": 25_000}


def section_4_1(seed, n_events=160_000):
    """Simulate the conditional logit of section 4.1, whose coefficients are `PARAMS`."""
    return cmn.simulate(FORMULA, PARAMS, n_events=n_events, seed=seed, **SIZE)


def section_4_2(seed, n_events=80_000):
    """Simulate the de-mixed logit of section 4.2, whose coefficients are `MODE_PARAMS`."""
    spec = dict.fromkeys(SHARES, FORMULA)
    return cmn.simulate(spec, MODE_PARAMS, n_events=n_events, shares=SHARES, seed=seed, **SIZE)
