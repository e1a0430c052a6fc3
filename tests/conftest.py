import os
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from hypothesis import HealthCheck, settings

plt.switch_backend("Agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets and reference estimates, which the project may not ship."""
    folder = os.environ.get("CHOICEMODELS_NET_DATA")
    if not folder:
        pytest.skip("CHOICEMODELS_NET_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
