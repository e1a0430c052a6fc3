import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from choicemodels_net.base.gof import GoodnessOfFit


@pytest.fixture
def result():
    observed = {
        "size": pd.Series({1: 3.0, np.inf: 2.0}, name="items"),
        "named": pd.Series({"<b>": 200, "a": 49}),
    }
    samples = [
        {"size": pd.Series({0: 1.0, 1: 3.0}), "named": pd.Series({"<b>": k, "a": k})} for k in range(99)
    ]
    return GoodnessOfFit.from_samples(observed, samples)


def test_table_has_means_ranges_and_monte_carlo_pvalues(result):
    assert result["size"]["observed"].to_dict() == {0: 0, 1: 3, np.inf: 2}
    assert result["size"]["pvalue"].tolist() == [0.02, 1, 0.02]
    assert result.table.loc["named"].index.tolist() == ["<b>", "a"]
    assert result.table.loc[("named", "a")].tolist() == pytest.approx([49, 49, 2.45, 95.55, 1])


def test_pvalues_are_valid_under_the_model():
    rng = np.random.default_rng(0)
    draws = [{"many": pd.Series(row)} for row in rng.normal(size=(100, 4000))]
    pvalues = GoodnessOfFit.from_samples(draws[0], draws[1:]).table["pvalue"]
    assert (pvalues <= 0.1).mean() == pytest.approx(0.1, abs=0.015)


def test_summary_keeps_names_as_text(result):
    assert "3 of 5" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()


def test_plot_draws_on_given_axes(result):
    figure, axes = plt.subplots(1, 2)
    assert result.plot(ax=axes) is figure
    assert axes[0].lines[1].get_ydata().tolist() == [0, 3]
    assert "2 observed" in axes[0].get_title()


def test_one_simulation_is_refused():
    panels = {"size": pd.Series([1])}
    with pytest.raises(ValueError, match="at least 2"):
        GoodnessOfFit.from_samples(panels, [panels])


@pytest.mark.parametrize("n", [39, 40])
def test_too_few_simulations_for_a_small_pvalue_are_pointed_out(n):
    gof = GoodnessOfFit.from_samples({"a": pd.Series({"x": 9.0})}, [{"a": pd.Series({"x": 1.0})}] * n)
    assert (gof.table["pvalue"].item() >= 0.05) == ("none can be below" in gof._repr_html_()) == (n == 39)
