import networkx as nx
import numpy as np
import pytest
from network.terms.slow import from_matrix, geometric, partners, random_matrix, total
from scipy import optimize

import choicemodels_net as cmn
from choicemodels_net import ERGM
from choicemodels_net.network.ergm.parameters import _projected


def test_the_basis_is_counted_by_its_definition():
    y, ratios = random_matrix(12, 0.5, True, 0), np.linspace(0, 0.9, 10)
    statistics = ERGM("smooth_esp(type='OSP') + smooth_degree('in')", from_matrix(y, True)).statistics
    expected = [total(y * (1 - r ** partners(y, "OSP"))) for r in ratios] + [
        (1 - r ** y.sum(0)).sum() for r in ratios
    ]
    np.testing.assert_allclose(statistics, expected)


@pytest.mark.parametrize(
    ("term", "truth", "name"),
    [("gwesp", [-3.6, 0.8], "smooth_esp"), ("gwdegree", [-3.4, -1.5], "smooth_degree")],
)
def test_the_band_holds_the_geometric_curve(term, truth, name):
    empty = from_matrix(np.zeros((100, 100)), False)
    network = ERGM(f"edges + {term}(0.5, fixed=TRUE)", empty).simulate(truth, seed=0)[0]
    results = ERGM(f"edges + {name}()", network).fit(seed=0, mc_error=0.07)
    band = results.curves()[name]
    true = truth[1] * geometric(band.index.to_numpy(), 0.5)
    assert ((band["lower"] <= true) & (true <= band["upper"])).all() and len(band) > 3
    assert (np.sign(truth[1]) * np.diff(band["curve"]) > -1e-8).all()
    assert 1.5 < results.df_model < 6
    if term == "gwesp":
        assert (band["lower"][1:] > 0).all()


def test_results(tmp_path):
    model = ERGM("edges + smooth_esp() + smooth_degree()", nx.karate_club_graph())
    results = model.fit(seed=0, mc_error=0.07)
    assert [curve.index[-1] for curve in results.curves().values()] == [10, 17]
    assert len(results.plot_curves().axes) == 2 and "smooth_esp.1" not in results.summary().as_text()
    results.save(tmp_path / "fit")
    assert cmn.load(tmp_path / "fit").curves()["smooth_esp"].equals(results.curves()["smooth_esp"])
    with pytest.raises(ValueError, match="need method='mle'"):
        model.fit("mple")


def test_the_constrained_step_solves_its_quadratic_programme():
    rng = np.random.default_rng(0)
    root, rows, step, floors = (
        rng.normal(size=(8, 4)),
        rng.normal(size=(3, 4)),
        rng.normal(size=4),
        np.ones(3),
    )
    constraint = optimize.LinearConstraint(rows, floors)
    best = optimize.minimize(
        lambda x: ((root @ (x - step)) ** 2).sum(), step, constraints=constraint, tol=1e-12
    )
    np.testing.assert_allclose(
        _projected(step, root.T @ root, np.ones(4, bool), rows, floors), best.x, atol=1e-5
    )
