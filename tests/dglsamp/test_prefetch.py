import threading
from types import SimpleNamespace

from dglsamp.runtime.prefetch import prefetched


def test_slow_tasks_go_to_threads_quick_ones_come_back_and_the_order_holds(monkeypatch):
    clock = threading.local()
    monkeypatch.setattr("dglsamp.runtime.prefetch._QUICK_SECONDS", 1)
    monkeypatch.setattr(
        "dglsamp.runtime.prefetch.time", SimpleNamespace(thread_time=lambda: vars(clock).setdefault("now", 0))
    )

    def work(number):
        clock.now += 10 * (10 <= number < 30)
        return number, threading.current_thread() is threading.main_thread()

    numbers, by_caller = zip(*prefetched(work, range(60), 2))
    assert numbers == tuple(range(60))
    assert all(by_caller[:10]) and not any(by_caller[12:28]) and all(by_caller[45:])
