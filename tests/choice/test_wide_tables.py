"""A table of many terms starts from gradients alone, and ends where Newton's method from zero does."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn
from choicemodels_net.base.columns import encode_ids
from choicemodels_net.choice import wide_start

TERMS = [f"x{term}" for term in range(wide_start.WIDE_FROM)]
FORMULA = "chosen ~ " + " + ".join(TERMS)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, len(TERMS))) * rng.lognormal(size=len(TERMS))
    utility = (x @ (rng.normal(size=len(TERMS)) / x.std(axis=0) / 10) + rng.gumbel(size=len(x))).reshape(
        -1, 4
    )
    return pd.DataFrame(x, columns=TERMS).assign(
        chosen=(utility == utility.max(axis=1, keepdims=True)).ravel(),
        choice=np.arange(len(x)) // 4,
        count=np.arange(len(x)) // 4 % 3 + 1,
        shift=rng.normal(size=len(x)) / 5,
    )


def test_the_start_saves_steps_and_changes_no_estimate(table):
    model = cmn.ConditionalLogit(FORMULA, table, "choice", weights="count", offset="shift")
    quick, plain = model.fit(), model.fit(np.zeros(len(TERMS)))
    assert quick.mle_retvals["iterations"] <= 2 < plain.mle_retvals["iterations"]
    np.testing.assert_allclose(quick.tvalues, plain.tvalues, atol=1e-5)
    np.testing.assert_allclose(quick.bse, plain.bse, rtol=1e-6)


def test_separation_is_still_found(table):
    table["x0"] = (table["chosen"] & (table["choice"] < 20)) * 1.0
    model = cmn.ConditionalLogit(FORMULA, table, "choice")
    with pytest.warns(cmn.SeparationWarning):
        quick, plain = model.fit(), model.fit(np.zeros(len(TERMS)))
    assert quick.params["x0"] == np.inf
    np.testing.assert_allclose(quick.params[1:], plain.params[1:], atol=1e-6)


@pytest.mark.parametrize("ids", [[7], [-3, -3, 0, 9, 9], [2, 2, 1, 2], [-128, 127, 127], [127, -128]])
def test_choice_ids_in_order_are_numbered_like_any_others(ids):
    (codes,), distinct = encode_ids([pd.Series(ids, dtype=np.int8)], "ids")
    expected, inverse = np.unique(ids, return_inverse=True)
    assert distinct.dtype == np.int64
    assert (distinct.tolist(), codes.tolist()) == (expected.tolist(), inverse.tolist())


def test_renaming_a_term_in_place_leaves_other_fits_alone(table):
    first, second = (cmn.ConditionalLogit("chosen ~ x0 + x1", table, "choice").fit() for _ in range(2))
    with suppress(ValueError):  # from pandas 3 on, these values are read-only
        first.params.index.values[0] = "price"
    third = cmn.ConditionalLogit("chosen ~ x0 + x1", table, "choice").fit()
    assert list(second.params.index) == list(third.params.index) == ["x0", "x1"]
