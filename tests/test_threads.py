"""The thread pool keeps the order of its tasks, in results and in errors."""

import time

import numba
import pytest

from dmsql.kernels import threads


@pytest.fixture(autouse=True, params=[1, 2, 5])
def _threads(request, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", request.param)


def test_results_keep_their_order_and_tasks_may_nest():
    def task(number):
        time.sleep(0.001 * (number % 3))
        return threads.map_blocks(lambda start, stop: (start, stop), number, 4)

    expected = [[(a, min(a + 4, n)) for a in range(0, n, 4)] for n in range(20)]
    assert threads.map_tasks(task, range(20)) == expected


def test_the_first_task_to_fail_is_reported_and_later_ones_do_not_start():
    started = []

    def task(number):
        started.append(number)
        time.sleep(0.02 * (number == 0))
        raise IndexError(number)

    with pytest.raises(IndexError, match=r"^0$"):
        threads.map_tasks(task, range(100))
    assert len(started) <= threads.count()
