import threading
import time

from boxtrail.runtime.pipeline.ordered_pool import OrderedPool


def test_a_pause_ends_every_worker_although_one_may_take_anothers_wake_up(monkeypatch):
    is_alive = threading.Thread.is_alive
    monkeypatch.setattr(threading.Thread, "is_alive", lambda thread: time.sleep(0.005) or is_alive(thread))
    for count in range(1, 5):  # each leaves the workers waiting in another order
        pipeline = OrderedPool(iter(range(count)), [lambda item: time.sleep(0.005)] * 4, depth=1)
        assert len(list(pipeline)) == count
        pausing = threading.Thread(target=pipeline.pause, daemon=True)
        pausing.start()
        pausing.join(20)
        assert not pausing.is_alive()
