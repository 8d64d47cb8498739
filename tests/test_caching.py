import threading
from concurrent.futures import ThreadPoolExecutor

from perfwatch.caching import cached_property


def test_two_instances_compute_at_once_and_each_only_once():
    meeting = threading.Barrier(2, timeout=10)

    class Request:
        @cached_property
        def answer(self):
            return meeting.wait()

    requests = [Request(), Request()]
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda request: request.answer, requests))
    assert sorted(answers) == [0, 1]
    assert [request.answer for request in requests] == answers
