"""A long history is read whole only when its end has news, and its alerts come no later for that."""

from tests.fixtures.history import noisy, reading, run_at
from tests.fixtures.twins import runs_of_cases, twins

PAST = 610
FUTURES = {
    "steady": [100] * 40,
    "slower": [100] * 10 + [105] * 30,
    "a little slower": [100] * 15 + [101.5] * 25,
    "spiking": [100] * 12 + [130] + [100] * 27,
    "reverted": [100] * 10 + [110] * 8 + [100] * 22,
    "failing": [100] * 20 + [None] * 20,
    "silent": [100] * 10 + [None] * 20 + [100] * 10,
}


def state(watched):
    alerts = [(alert.commit, alert.state, alert.counts) for alert in watched.alerts()]
    return alerts, [each.standing.model_dump(exclude={"last_received_at"}) for each in watched.series()]


def test_alerts_and_standings_are_those_of_reading_everything(tmp_path):
    values = {name: noisy([100] * PAST + levels, seed) for seed, (name, levels) in enumerate(FUTURES.items())}
    values["failing"][-20:] = ["failed"] * 20
    runs = list(runs_of_cases(values))
    with twins(tmp_path, runs[:PAST]) as both:
        read = []
        for run in runs[PAST:]:
            read.append(both.add(run))
            assert state(both.glancing) == state(both.thorough)
        assert len(both.glancing.alerts()) >= 4
        assert sum(read[:10]) < 2 * 10  # of 70

        # No glance would reach a rerun of an early commit.
        assert both.add(run_at(5, [reading(100, "steady")], ancestors=[4])) == 1


def test_a_series_that_starts_to_gate_is_read_whole(tmp_path):
    *past, last = noisy([100] * 50 + [110] * PAST, 0)
    runs = [
        run_at(number, [reading(value, gating=False)], ancestors=[number - 1] if number else [])
        for number, value in enumerate(past)
    ]
    with twins(tmp_path, runs) as both:
        assert both.add(run_at(len(past), [reading(last, gating=True)], ancestors=[len(past) - 1])) == 1
        assert state(both.glancing) == state(both.thorough)
