"""Arguments that cannot be right get an error that says what to give instead."""

import brute
import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn

TABLE = brute.random_table(0, 80)
EVENTS = brute.random_events(2, 120, 10)
DATED = EVENTS.assign(time=pd.to_datetime(EVENTS["time"], unit="D"))
NODES = pd.DataFrame({"node": range(10), "age": np.arange(10) % 4, "floor": list("ab") * 5})
TIES = EVENTS[["sender", "receiver"]].head(9)


def log(events=EVENTS, **options):
    return cmn.EventLog(events, **{"nodes": NODES, **options})


def on_log(terms="deg", data=None, **options):
    return cmn.ConditionalLogit(f"chosen ~ {terms}", log() if data is None else data, **options)


def on_table(terms="x", table=TABLE, **options):
    return cmn.ConditionalLogit(f"chosen ~ {terms}", table, **{"groups": "id", **options})


def clustered(model, groups):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})


LOGS = {
    "Add bipartite=True": lambda: log(senders=NODES),
    "three different columns": lambda: log(receiver="sender"),
    "several columns named 'time'": lambda: log(EVENTS.rename(columns={"amount": "time"})),
    "similar_ids must be 'raise' or 'keep'": lambda: log(similar_ids=True),
    "include the blank ' '": lambda: log(EVENTS.astype({"sender": str}).assign(receiver=" "), nodes=None),
    "a list of ids, not 10": lambda: log(nodes=10),
    "Row 3 of nodes lacks its id": lambda: log(nodes=NODES.assign(node=NODES["node"].mask(NODES.index == 3))),
    "Row 0 of the table of nodes lacks its time": lambda: log(nodes=NODES.assign(time=[None, *range(9)])),
    "has two entry times": lambda: log(nodes=pd.concat([NODES.assign(time=t, entry=t) for t in (-2, -1)])),
    "layers must be a dict": lambda: log(layers=TIES),
    "Row 0 of the layer 'tie' has a missing": lambda: log(layers={"tie": TIES.assign(value=np.nan)}),
    "of mixed types": lambda: log(EVENTS.assign(time=["soon", *DATED["time"][1:]])),
    "only one has a time zone": lambda: log(DATED).select(start="1970-02-01 00:00+01:00"),
    "The columns are": lambda: log().select(where="size > 1"),
    "true or false for each event": lambda: log().select(where="amount"),
    "one value for each label": lambda: log().select(where=EVENTS["amount"].head(9) > 1),
    "either n or frac": lambda: log().sample(),
    "Cannot sample 121 of 120": lambda: log().sample(121),
    "periods must be a whole number": lambda: log().to_networks(0),
    "has 2 panels": lambda: log().plot(ax=[None]),
}
FORMULAS = {
    "has no unit": lambda: on_log("recip(window='7')", log(DATED)),
    "such as '90s'": lambda: on_log("recip(window='1 fortnight')", log(DATED)),
    "must be positive": lambda: on_log("recip(half_life=0)"),
    "Put text in quotes": lambda: on_log("sent(weight=amount)"),
    "Did you mean 'amount'": lambda: on_log("sent(weight='amounts')"),
    "weight 'amount' is missing": lambda: on_log("sent(weight='amount')", log(EVENTS.assign(amount=np.nan))),
    "Did you mean 'event.amount'": lambda: on_log("deg:event.amounts"),
    "depends on who sends": lambda: on_log("recip", choose="sender"),
    "both a feature and an attribute": lambda: on_log(data=log(nodes=NODES.assign(deg=1))),
    "takes nothing else": lambda: on_log("recip(layer='tie', window=5)", log(layers={"tie": TIES})),
    "the sender alone has none": lambda: on_log("deg:sender.recip"),
    "takes one attribute": lambda: on_log("same(age, floor)"),
    "it is a time": lambda: on_log("deg:event.time", log(DATED)),
    "instead of '\\|'": lambda: on_table("x | income"),
    "holds a number": lambda: on_table("2:x"),
    "A formula is text": lambda: cmn.ConditionalLogit(["x"], TABLE, "id"),
    "name with spaces in backticks": lambda: on_table(offset="odd name"),
    "as text, not a Series": lambda: on_table(offset=TABLE["z"]),
    "'color' must be a number": lambda: on_table(offset="color").fit(),
    "Cannot evaluate": lambda: on_table("np.sqrt(color)"),
    "Cannot code": lambda: on_table("C(color, Treatment('pink'))"),
    "more than 5,000 levels": lambda: on_table("C(x)", brute.random_table(0, 1500)),
    "df must be at least 3": lambda: on_table("bs(x, df=2)"),
    "two distinct values": lambda: on_table("bs(0 * x, df=4)"),
    "held numbers when": lambda: on_table().fit().predict(TABLE.assign(x=TABLE["color"])),
}
MODELS = {
    "pass EventLog\\(table\\)": lambda: on_table(table=EVENTS, groups=None),
    "not a list": lambda: on_table(table=[]),
    "has no rows": lambda: on_table(table=TABLE.head(0)),
    "groups= is for tables": lambda: on_log(groups="sender"),
    "choose= is for event logs": lambda: on_table(choose="sender"),
    "Unknown value of choose": lambda: on_log(choose="both"),
    "no choices left": lambda: on_log(data=log().select(start=10**6)),
    "a weight of 0": lambda: on_log(data=log(EVENTS.assign(amount=0)), weights="amount"),
    "not its values": lambda: on_log(weights=EVENTS["amount"]),
    "must be frequencies": lambda: on_table(weights="income"),
    "'z' must be the same in all rows": lambda: on_table(weights="z"),
    "index of groups differs": lambda: on_table(groups=TABLE["id"].iloc[::-1]),
    "Adaptive sampling is for event logs": lambda: on_table(sampling="adaptive"),
    "needs strata=": lambda: on_table(sampling="stratified"),
    "probabilities of inclusion": lambda: on_table(sampling=cmn.Presampled("z")),
    "has the shape": lambda: cmn.ConditionalLogit.from_arrays([0, 1], TABLE[["x"]], TABLE["id"]),
    "Each mode must be a Mode": lambda: cmn.DemixedLogit({"a": "chosen ~ deg", "b": "chosen ~ 0"}, log()),
    "at least two modes": lambda: cmn.DemixedLogit({"a": cmn.Mode("chosen ~ deg")}, log()),
}
FITS = {
    "Did you mean 'HC0'": lambda: on_table().fit(cov_type="HC1"),
    "would ignore it": lambda: on_table().fit(cov_kwds={"groups": "person"}),
    "takes cov_kwds": lambda: on_table().fit(cov_type="cluster"),
    "at least two clusters": lambda: clustered(on_table(table=TABLE.assign(person=1)), "person"),
    "is missing for 4 choices": lambda: clustered(on_table(), TABLE["person"].replace(0, np.nan)),
    "or a Series by choice id": lambda: clustered(on_table(), [1, 2]),
    "Unknown parameter in start_params 'y'": lambda: on_table().fit({"y": 1}),
    "one number for each of: 'x'": lambda: on_table().loglike([1, 2]),
    "params has no value for 'x'": lambda: on_table().loglike({}),
    "The parameters are 'x'": lambda: on_table().fit().t_test("y = 0"),
    "call this on the larger one": lambda: on_table().fit().compare_lr_test(on_table("x + z").fit()),
    "80 and 40 observations": lambda: (
        on_table().fit().compare_lr_test(on_table("0", TABLE.query("id < 40")).fit())
    ),
    "fitted to a DataFrame": lambda: on_table().fit().predict(log()),
    "the earlier events": lambda: on_log().fit().predict(EVENTS),
    "a presampled table lacks": lambda: on_table(sampling=cmn.Presampled("0 * x + 1")).fit().predict(),
    "does not predict on its own": lambda: (
        cmn.DemixedLogit("chosen ~ deg", log()).fit().modes["rest"].predict()
    ),
    "alpha must lie": lambda: on_table().fit().stability(alpha=5),
    "no coefficients that": lambda: on_table("0").fit().stability(),
}
CASES = LOGS | FORMULAS | MODELS | FITS


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        CASES[message]()
