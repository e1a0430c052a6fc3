import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from choicemodels_net.network.terms import parse


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("TRUE", True),
        ("F", False),
        ("True", True),
        ("NULL", None),
        ("2L", 2),
        ("-.5", -0.5),
        ("1e-3", 0.001),
        ("-Inf", -math.inf),
        ("2:4", [2, 3, 4]),
        ("3:1", [3, 2, 1]),
        ("-(1:2)", [-1, -2]),
        ("-1:1", [-1, 0, 1]),
        ("c(1, 3:4)", [1, 3, 4]),
        ("-c(1, 2)", [-1, -2]),
        ("['a', \"b + c)\"]", ["a", "b + c)"]),
        ("(1, 2)", [1, 2]),
        ("~Grade", "Grade"),
        ("`größe 2`", "größe 2"),
        ("1/4 + 2^-1", 0.75),
        ("-2^2", -4),
        ("seq(1, 5, by=2)", [1, 3, 5]),
        ("rep(c(TRUE, FALSE), 2)", [True, False, True, False]),
        ("covariates$distance", "covariates$distance"),
        ("log(2)", float(np.log(2))),
    ],
)
def test_literals(text, value):
    (call,) = parse(f"term({text}, a.name={text})")
    assert call.args == (value,) and call.kwargs == {"a_name": value}
    assert type(call.args[0]) is type(value)


def test_a_formula_pasted_from_r():
    calls = parse('net ~ edges +  # density\n kstar(2:3) + offset(nodematch("Sex"))')
    assert [call.text for call in calls] == ["edges", "kstar(2:3)", 'offset(nodematch("Sex"))']
    assert calls[2].terms[0].args == ("Sex",)
    assert [term.name for term in parse("Form(~edges + mutual)")[0].terms] == ["edges", "mutual"]
    assert parse("1") == []


@pytest.mark.parametrize(
    "formula",
    [
        "",
        "edges +",
        "edges - 1",
        "edges mutual",
        "a:",
        "f(1",
        "f(1 + x)",
        "f(g(1))",
        "f(a=1, a=2)",
        "f(-'a')",
        "f(0.5:2)",
        "f('a)",
        "f(log(0))",
        None,
    ],
)
def test_what_is_not_a_literal_is_refused(formula):
    with pytest.raises(ValueError, match="formula"):
        parse(formula)


@given(st.text("ac1.:~+-*^!%=,()[]'\" ", max_size=14))
def test_any_text_parses_or_gives_a_value_error(text):
    try:
        calls = parse(text)
    except ValueError as error:
        assert "Cannot read" in str(error)
    else:
        assert all(call.text in text for call in calls)
