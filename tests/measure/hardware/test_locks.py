import threading
from contextlib import closing

from perfwatch.measure.hardware.locks import DeviceLock, Holding
from perfwatch.measure.progress import silent
from tests.fixtures.project import wait_until


def test_two_that_hold_one_card_each_and_want_both_take_turns(tmp_path):
    both_hold_one, inside, seen = threading.Barrier(2), [], []

    def session(first):
        with closing(Holding(tmp_path, silent)) as holding:
            holding.add([first])
            both_hold_one.wait()
            holding.add(["a", "b"])
            inside.append(first)
            seen.append((list(inside), [DeviceLock(tmp_path, card).take_if_free() for card in "ab"]))
            inside.remove(first)

    sessions = [threading.Thread(target=session, args=[card], daemon=True) for card in "ab"]
    for each in sessions:
        each.start()
    wait_until(lambda: len(seen) == 2, seconds=30)
    assert seen == [(["a"], [False, False]), (["b"], [False, False])]


def test_one_that_waits_keeps_its_place_with_the_earlier_cards_and_frees_the_later(tmp_path):
    other, steps = DeviceLock(tmp_path, "b"), []
    assert other.take_if_free()
    with closing(Holding(tmp_path, steps.append)) as holding:
        holding.add(["c"])
        waiting = threading.Thread(target=holding.add, args=[["a", "b", "c"]], daemon=True)
        waiting.start()
        wait_until(lambda: steps)
        assert [card in holding for card in "abc"] == [True, False, False]
        other.release()
        waiting.join(30)
        assert all(card in holding for card in "abc")
