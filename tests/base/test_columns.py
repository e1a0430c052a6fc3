"""Columns in compact storage read as their plain versions do."""

import brute
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import choicemodels_net as cmn
from choicemodels_net.base.columns import as_numbers, as_variable, encode_ids


def dictionary(values):
    """An Arrow dictionary column, in two chunks with their own dictionaries."""
    array = pa.array(values)
    chunks = [array[:2].dictionary_encode(), array[2:].dictionary_encode()]
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks)), name="x")


def sparse(values):
    return pd.Series(pd.arrays.SparseArray(pd.Series(values).to_numpy()), name="x")


@pytest.mark.parametrize("store", [sparse, dictionary])
@pytest.mark.parametrize(
    "values", [[3, 0, 0, 1], [0.5, None, 0.0, 2.0], [True, False, False, True], ["b", "a", None, "c"]]
)
def test_storage_changes_no_value(store, values):
    column, plain = store(values), pd.Series(values, name="x")
    found, expected = as_variable(column, "x"), as_variable(plain, "x")
    assert isinstance(found, pd.Categorical) == isinstance(expected, pd.Categorical)
    if isinstance(expected, pd.Categorical):
        assert found.categories.tolist() == ["a", "b", "c"] and found.codes.tolist() == [1, 0, -1, 2]
    else:
        np.testing.assert_array_equal(as_numbers(column, "x"), as_numbers(plain, "x"))
    (codes,), ids = encode_ids([column], "Ids")
    (expected_codes,), expected_ids = encode_ids([plain], "Ids")
    assert codes.tolist() == expected_codes.tolist() and ids.tolist() == expected_ids.tolist()


@pytest.mark.parametrize("store", [sparse, dictionary])
def test_storage_changes_no_fit(store):
    table = brute.random_table(0, 60)[["id", "x", "color", "chosen"]]
    stored = table.apply(lambda column: store(column.tolist()))
    plain, compact = (
        cmn.ConditionalLogit("chosen ~ x + color", one, groups="id").fit().params for one in (table, stored)
    )
    pd.testing.assert_series_equal(compact, plain)


def test_an_ordered_dictionary_keeps_its_order():
    array = pa.array(pd.Categorical(["high", "low"], ["low", "high"], ordered=True))
    found = as_variable(pd.Series(pd.arrays.ArrowExtensionArray(array)), "x")
    assert found.categories.tolist() == ["low", "high"] and found.tolist() == ["high", "low"]


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string())])
def test_text_gets_the_levels_that_it_would_as_ids(dtype):
    column = pd.Series(["pear", "Zoe", None, "éclair", "apple", "pear", "10"], dtype=dtype)
    found, ((codes,), ids) = as_variable(column, "x"), encode_ids([column], "Ids")
    assert found.codes.tolist() == codes.tolist() == [3, 1, -1, 4, 2, 3, 0]
    pd.testing.assert_index_equal(found.categories, ids)
    with pytest.raises(ValueError, match="differ only in letter case"):
        as_variable(pd.Series(["pear", "Pear"], dtype=dtype), "x")
    with pytest.raises(ValueError, match="looks numeric but is text, such as '2,5'"):
        as_variable(pd.Series(["1", "2,5", "3"], dtype=dtype), "x")
