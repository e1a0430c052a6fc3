import json

import pandas as pd
import pytest

from choicemodels_net import Network


@pytest.fixture
def r_case(reference_data):
    """Find the estimates that R gave for a formula, and their network."""

    def find(formula):
        folder = reference_data / "networks"
        cases = json.loads((folder / "reference.json").read_text())
        (case,) = (case for case in cases if case["formula"] == formula and case["kind"] == "mle")
        tables = (pd.read_csv(folder / f"{case['network']}.{part}.csv") for part in ("edges", "nodes"))
        return case, Network(*tables, directed=case["directed"])

    return find
