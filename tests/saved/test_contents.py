"""A file holds what its fit uses and nothing else, and whatever saves opens again."""

import datetime
import decimal
import zipfile

import brute
import dateutil.tz
import numpy as np
import pandas as pd
import pytest

import choicemodels_net as cmn

TABLE = brute.random_table(0).assign(
    note="private", w=lambda rows: 0.5 + rows["id"] % 3, shop=lambda rows: rows["id"] % 7
)
EVENTS = brute.random_events(2, 300, 15).assign(body="private", received="private", w=1.5)
NODES = pd.DataFrame(
    {"node": range(15), "age": np.arange(15) % 4, "team": list("abc") * 5, "address": "private"}
)
TIES = pd.DataFrame({"sender": EVENTS["sender"][:30], "receiver": EVENTS["receiver"][:30]})
TIES = TIES.drop_duplicates()
LOG = cmn.EventLog(EVENTS, nodes=NODES, layers={"advice": TIES, "private": TIES})
REFERENCE = pd.DataFrame({"year": [0.5, 1.5], "name": "private"})


def reopened(result, folder):
    result.save(folder / "fit.cmn")
    with zipfile.ZipFile(folder / "fit.cmn") as archive:
        assert not any(b"private" in archive.read(name) for name in archive.namelist())
    loaded = cmn.load(folder / "fit.cmn")
    pd.testing.assert_series_equal(loaded.params, result.params)
    np.testing.assert_allclose(loaded.predict(), result.predict())
    return loaded


def clusters(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


@pytest.mark.parametrize(
    ("terms", "data", "settings", "options"),
    [
        ("x + color", TABLE, {"groups": "id", "weights": "w", "offset": "z"}, clusters("shop")),
        ("x", TABLE, {"groups": TABLE["id"].to_numpy(), "strata": "z > 1", "seed": 0}, {}),
        ("I(x > REFERENCE.year.mean())", TABLE, {"groups": "id"}, {}),
        ("log_received + same(team) + absdiff(age)", LOG, {}, clusters("kind")),
        ("has_advice + deg:sender.age + deg:event.amount", LOG, {"weights": "event.w"}, {}),
        ("in_deg(layer='advice') + repeat(weight='amount')", LOG, {}, clusters("sender.team")),
        ("deg", LOG.select(where="kind == 'a'"), {"sampling": cmn.Importance(4, "age + 1"), "seed": 0}, {}),
        ("deg + C(team)", LOG, {"choose": "sender"}, {}),
    ],
)
def test_only_the_columns_in_use_are_saved(terms, data, settings, options, tmp_path):
    result = cmn.ConditionalLogit(f"chosen ~ {terms}", data, **settings).fit(**options)
    loaded = reopened(reopened(result, tmp_path), tmp_path)
    pd.testing.assert_series_equal(loaded.model.fit(**options).bse, result.bse)


def test_the_columns_of_modes_and_panels_are_saved(tmp_path):
    modes = {
        "some": cmn.Mode("chosen ~ x", "color == 'red'"),
        "others": cmn.Mode("chosen ~ z", "color != 'red'"),
    }
    reopened(cmn.DemixedLogit(modes, TABLE, "id").fit(), tmp_path)
    result = cmn.MixtureLogit("chosen ~ log_deg", LOG, n_modes=2, panel="time", n_starts=2).fit()
    pd.testing.assert_frame_equal(reopened(result, tmp_path).responsibilities(), result.responsibilities())


def test_only_the_columns_in_use_are_saved_from_files_and_partitions(tmp_path):
    pytest.importorskip("duckdb")
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(TABLE, npartitions=1)
    reopened(cmn.ConditionalLogit("chosen ~ x", partitioned, "id").fit(), tmp_path)
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    log = cmn.EventLog.from_files(tmp_path / "events.csv")
    reopened(cmn.ConditionalLogit("chosen ~ repeat(weight='amount')", log).fit(), tmp_path)


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Paris",
        "dateutil/America/Argentina/Salta",
        dateutil.tz.tzutc(),
        dateutil.tz.tzoffset("here", -5400),
        datetime.timezone(datetime.timedelta(hours=1), "CET"),
        datetime.UTC,
    ],
    ids=str,
)
def test_times_keep_their_zone(zone, tmp_path):
    times = pd.to_datetime(EVENTS["time"] * 50_000, unit="s", utc=True) + pd.Timedelta(days=15_000)
    try:
        list(times.dt.tz_convert(zone))
    except AttributeError:
        pytest.skip("this version of pandas cannot read this version of dateutil's zones")
    log = cmn.EventLog(EVENTS.assign(time=times.dt.tz_convert(zone)))
    log.save(tmp_path / "log.cmn")
    assert list(map(str, cmn.load(tmp_path / "log.cmn").events["time"])) == list(map(str, log.events["time"]))


@pytest.mark.parametrize("kind", ["decimal", "time", "period", "interval", "nullable"])
def test_columns_of_any_type_open_again(kind, tmp_path):
    arrow, codes = pytest.importorskip("pyarrow"), np.arange(len(TABLE)) % 3
    values = {
        "decimal": pd.array([decimal.Decimal(int(k)) for k in codes], pd.ArrowDtype(arrow.decimal128(5, 2))),
        "time": [datetime.time(k) for k in codes],
        "period": pd.period_range("2020-01", periods=3, freq="M")[codes],
        "interval": pd.interval_range(0, 3)[codes],
        "nullable": pd.array(codes, "Int8"),
    }
    reopened(cmn.ConditionalLogit("chosen ~ x + C(v)", TABLE.assign(v=values[kind]), "id").fit(), tmp_path)


def test_what_would_not_open_does_not_replace_a_file(tmp_path, monkeypatch):
    (tmp_path / "old").write_text("kept")
    monkeypatch.setattr(cmn.Mode, "_state", lambda self: {"unknown": 1})
    with pytest.raises(ValueError, match="Nothing was saved"):
        cmn.Mode("chosen ~ 0").save(tmp_path / "old")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_saving_over_a_file_keeps_its_mode_and_its_links(tmp_path):
    target, link = tmp_path / ("long" * 60), tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    cmn.Mode("chosen ~ 0").save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert cmn.load(target) == cmn.Mode("chosen ~ 0")
