import threading
import time

from perfwatch.tracking.yielding import RightOfWay


def test_a_request_that_never_ends_does_not_stop_analysis():
    requests = RightOfWay()
    with requests.taken():
        analysis = threading.Thread(target=lambda: [requests.give_way() for _ in range(1000)], daemon=True)
        analysis.start()
        analysis.join(60)
        assert not analysis.is_alive()


def test_analysis_waits_until_the_request_has_ended(monkeypatch):
    monkeypatch.setattr("perfwatch.tracking.yielding.MOST_SAVED_SECONDS", 60)
    with monkeypatch.context() as earlier:
        long_ago = time.monotonic() - 60
        earlier.setattr(time, "monotonic", lambda: long_ago)
        requests = RightOfWay()
    analysis = threading.Thread(target=requests.give_way)
    with requests.taken():
        analysis.start()
        analysis.join(0.05)
        assert analysis.is_alive()
    analysis.join(30)
    assert not analysis.is_alive()
