"""`n_jobs` holds for every step of a job."""

import pytest

import choicemodels_net as cmn
from choicemodels_net.base import threads
from choicemodels_net.choice.data import table_data

JOBS = {
    "fit": lambda fit, **jobs: fit.model.fit(**jobs).params,
    "choice_table": lambda fit, **jobs: fit.model.choice_table(**jobs),
    "predict": lambda fit, **jobs: fit.predict(**jobs),
    "evaluate": lambda fit, **jobs: fit.evaluate(**jobs),
    "logsum": lambda fit, **jobs: fit.logsum(**jobs),
    "get_prediction": lambda fit, **jobs: fit.get_prediction(**jobs).se,
    "get_margeff": lambda fit, **jobs: fit.get_margeff(**jobs).summary_frame(),
    "test_iia": lambda fit, **jobs: fit.test_iia("mode == 'air'", **jobs),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_job_starts_the_threads_that_it_is_given(job, monkeypatch):
    monkeypatch.setattr(table_data, "OWN_ROWS", 100)
    fit = cmn.ConditionalLogit("choice ~ ttme + gc", cmn.datasets.travel_mode(), "individual").fit()
    pools, make_pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda size: pools.append(size) or make_pool(size))
    alone = job(fit, n_jobs=1)
    assert not pools
    assert job(fit, n_jobs=3).equals(alone)
    assert set(pools) == {3}
    with pytest.raises(ValueError, match="n_jobs must be"):
        job(fit, n_jobs=0)


def test_the_number_reaches_other_threads_and_ends_with_the_job():
    before = threads.thread_count(None)
    with threads.using_threads(5):
        assert list(threads.map_blocks(threads.thread_count, [None, 2])) == [5, 2]
    assert threads.thread_count(None) == before
