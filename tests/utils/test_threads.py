import threading

import pytest

from jsrdn.utils.threads import map_ahead, own_cores


def test_results_keep_their_order_and_few_are_held():
    started, second_is_done = [], threading.Event()

    def square(number):
        started.append(number)
        if number == 1:
            second_is_done.set()
        assert second_is_done.wait(60)  # so the first ends only if the two run side by side
        return number**2

    for number, result in enumerate(map_ahead(square, range(50), 2)):
        assert result == number**2 and max(started) <= number + 2


def test_an_error_reaches_the_caller_and_stops_the_rest():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(map_ahead(lambda number: started.append(number) or 1 / (number - 3), range(50), 2))
    assert max(started) <= 5


def test_the_threads_share_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert set(map_ahead(lambda _: own_cores(), range(20), 4)) == {2}
    assert set(map_ahead(lambda _: own_cores(), range(3), 4)) == {8}
