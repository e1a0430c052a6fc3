import matplotlib.pyplot as plt
import numpy as np
import pytest

import choicemodels_net as cmn


@pytest.fixture(scope="module")
def log():
    params = {"local": [0.3, 1], "rest": [1, 0]}
    return cmn.simulate("chosen ~ log_received + has_recip", params, 400, 4_000, 500, [0.5, 0.5], seed=0)


def test_forms_of_one_feature_add_up_and_others_stay_out(log):
    formula = "chosen ~ log_received + has_received + np.sqrt(received) + log_received:has_recip + log_sent"
    fit = cmn.ConditionalLogit(formula, log).fit()
    effect = fit.effect("received", reference=2).set_index("value")
    for value, change in [(9, [np.log(4.5), 0, 3 - 2**0.5]), (0, [-np.log(2), -1, -(2**0.5)])]:
        test = fit.t_test(np.array([[*change, 0, 0]]))
        expected = [test.effect.item(), test.sd.item(), *test.conf_int()[0]]
        np.testing.assert_allclose(effect.loc[value, ["effect", "std err", "lower", "upper"]], expected)
    assert (fit.effect("received")["reference"] == 0).all()


def test_each_gives_its_coefficients_with_a_curve_for_each_mode(log):
    fit = cmn.DemixedLogit("chosen ~ each(received, reference=3) + has_recip", log).fit()
    effect = fit.effect("received").set_index(["mode", "value"])
    assert (effect["reference"] == 3).all() and len(fit.params) > 40
    for mode, slope in [("local", 0.3), ("rest", 1)]:
        name = f"{mode}.each(received, reference=3)[T.10]"
        row = effect.loc[(mode, 10)]
        np.testing.assert_allclose(row[["effect", "std err"]], [fit.params[name], fit.bse[name]])
        assert abs(row["effect"] - slope * np.log(10 / 3)) < 4 * row["std err"]
    figure, ax = plt.subplots()
    assert fit.plot_effect("received", ax=ax) is figure and len(ax.collections) == 2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["local", "rest"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.exp(effect.loc["rest", "effect"]))
    assert set(fit.effect("recip")["mode"]) == {"local"}


def test_a_column_of_a_table():
    table = cmn.datasets.travel_mode()
    fit = cmn.ConditionalLogit("choice ~ gc + I(gc ** 2) + C(mode)", table, groups="individual").fit()
    effect, costs = fit.effect("gc"), np.unique(table.loc[table["choice"] == 1, "gc"])
    utility = fit.params.iloc[0] * costs + fit.params.iloc[1] * costs**2
    np.testing.assert_allclose(effect["effect"], utility - utility[0])
    with pytest.raises(ValueError, match="no number"):
        fit.effect("mode")
    with pytest.raises(ValueError, match="No term depends on 'ttme' alone"):
        fit.effect("ttme")
    with pytest.raises(ValueError, match="Did you mean 'gc'"):
        fit.effect("gcc")


def test_a_separated_term_leaves_the_other_values_their_effects():
    log = cmn.simulate("chosen ~ log_deg + has_deg", [1, 60], 80, 300, 10, seed=0)
    with pytest.warns(cmn.SeparationWarning):
        fit = cmn.ConditionalLogit("chosen ~ log_deg + has_deg", log).fit()
    effect = fit.effect("deg")
    reference = effect["reference"].iloc[0]
    np.testing.assert_allclose(effect["effect"], fit.params["log_deg"] * np.log(effect["value"] / reference))
    assert fit.effect("deg", reference=0)["effect"].isna().all()
