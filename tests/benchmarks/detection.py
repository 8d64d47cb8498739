"""Steps and drift in generated and recorded noise, and the time taken beside asv's step detection.

python -m tests.benchmarks.detection [SEED]
"""

import sys
import time
from functools import cache, partial

import numpy as np

from perfwatch.analysis import find_changes, find_drifts
from tests.fixtures.recordings import process_groups

NEAR = 5  # commits; a change this close to another is the same one
WARM_UP = 20
# Two of its 16 groups ran 10% faster throughout, which in a history looks like a step and its revert.
EAGER = "decode_step_eager"
RAMP = 1.003 ** np.arange(1, 41)


def correlated(rng, count, correlation):
    weights = correlation ** np.arange(60) * (1 - correlation**2) ** 0.5
    return np.convolve(rng.normal(size=count + 59), weights, "valid")


def bursts(rng, count):
    """Spikes of one to three commits, with quiet commits between them."""
    spiked = np.zeros(count)
    for at in range(int(rng.integers(30)), count, 30):
        at += int(rng.integers(20))
        spiked[at : at + int(rng.integers(1, 4))] = rng.uniform(5, 30)
    return spiked


@cache
def recorded_processes():
    """Each case's 128 processes, as the medians of their samples, in percent of the case's median."""
    medians = {name: np.median(samples, axis=(2, 3)) for name, samples in process_groups().items()}
    return {name: 100 * groups / np.median(groups) for name, groups in medians.items()}


def recorded(rng, count, names):
    """One case's processes, in their recorded groups of eight, drawn at random."""
    groups = recorded_processes()[rng.choice(names)]
    return groups[rng.integers(len(groups), size=count // 8 + 1)].ravel()[:count]


NOISES = {
    "normal 0.3%": lambda rng, n: 100 + 0.3 * rng.normal(size=n),
    "normal 1%": lambda rng, n: 100 + rng.normal(size=n),
    "normal 5%": lambda rng, n: 100 * np.exp(0.05 * rng.normal(size=n)),
    "heavy tails": lambda rng, n: 100 * np.exp(0.007 * rng.standard_t(2, size=n)),
    "skewed": lambda rng, n: 100 + rng.exponential(2, size=n),
    "bursts": lambda rng, n: 100 + 0.5 * rng.normal(size=n) + bursts(rng, n),
    "two hosts, even": lambda rng, n: 100 + 0.5 * rng.normal(size=n) + 13 * (rng.random(n) < 0.5),
    "two hosts, 1 in 7": lambda rng, n: 100 + 0.5 * rng.normal(size=n) + 13 * (rng.random(n) < 1 / 7),
    "correlated 0.5": lambda rng, n: 100 + correlated(rng, n, 0.5),
    "correlated 0.8": lambda rng, n: 100 + 1.5 * correlated(rng, n, 0.8),
    "quantised": lambda rng, n: 100 + 2 * np.rint(0.4 * rng.normal(size=n)),
    "H100 kernels": lambda rng, n: recorded(rng, n, sorted(recorded_processes().keys() - {EAGER})),
    "H100 eager decode": lambda rng, n: recorded(rng, n, [EAGER]),
}


def settled(values):
    return [change for change in find_changes(values) if change.settled]


def drifts(values, **options):
    return find_drifts(values, find_changes(values), **options)


def stepped(values, at, factor):
    return values * np.where(np.arange(len(values)) >= at, factor, 1)


def ramp(rng, noise, before=0, after=0):
    """Forty commits that each add 0.3%."""
    levels = np.concatenate((np.ones(before + 1), RAMP, np.full(after, RAMP[-1])))
    return 100 * levels * (1 + noise * rng.normal(size=len(levels)))


def replay(values, first=WARM_UP):
    """The changes and drifts as the service meets them, one commit at a time."""
    for end in range(first, len(values) + 1):
        changes = find_changes(values[:end])
        yield changes, find_drifts(values[:end], changes)


def distinct(indexes):
    seen = []
    for index in indexes:
        if all(abs(index - old) > NEAR for old in seen):
            seen.append(index)
    return len(seen)


def quiet(rng, replayed=15, length=220, long=20, long_length=5000):
    print(f"Unchanged code: per 1,000 commits in {replayed} replays of {length}, ", end="")
    print(f"then totals in {long} histories of {long_length}")
    print(f"{'':20}{'alarms':>8}{'suspicions':>12}{'drifts':>8}{'alarms':>12}{'drifts':>8}")
    for name, noise in NOISES.items():
        counts = np.zeros(3)
        for _ in range(replayed):
            found = list(replay(noise(rng, length)))
            counts += [
                distinct(c.index for changes, _ in found for c in changes if c.settled),
                distinct(c.index for changes, _ in found for c in changes if not c.settled),
                distinct(d.index for _, slides in found for d in slides),
            ]
        alarms, suspicions, slides = 1000 * counts / (replayed * (length - WARM_UP))
        histories = [noise(rng, long_length) for _ in range(long)]
        totals = [sum(len(find(values)) for values in histories) for find in (settled, drifts)]
        print(f"{name:20}{alarms:8.2f}{suspicions:12.1f}{slides:8.2f}{totals[0]:12}{totals[1]:8}")


def steps(rng, histories=200):
    print(f"\nA step of 2 to 10% in 200 commits, {histories} times: found, then shares of those found")
    print(f"{'':20}{'found':>8}{'exact':>8}{'in range':>10}{'in interval':>13}{'drifts':>8}")
    for name, noise in NOISES.items():
        hits, slides = [], 0
        for _ in range(histories):
            at, factor = (
                int(rng.integers(40, 160)),
                rng.choice([1.02, 1.03, 1.05, 1.1]) ** rng.choice([-1, 1]),
            )
            values = stepped(noise(rng, 200), at, factor)
            changes = find_changes(values)
            slides += len(find_drifts(values, changes))
            if c := min((c for c in changes if c.settled), key=lambda c: abs(c.index - at), default=None):
                covered = c.interval[0] - 1e-9 <= factor - 1 <= c.interval[1] + 1e-9
                hits.append((c.index == at, c.earliest <= at <= c.latest, covered))
        exact, in_range, covered = np.mean(hits, axis=0)
        print(f"{name:20}{len(hits) / histories:8.0%}{exact:8.0%}{in_range:10.0%}{covered:13.0%}{slides:8}")


def stability(rng, histories=30):
    print(f"\nA step of 5%, replayed {histories} times for 60 commits: what became of it once settled")
    print(f"{'':20}{'settled':>8}{'median wait':>13}{'withdrawn':>11}{'moved':>7}{'drifted':>9}")
    for name, noise in NOISES.items():
        waits, withdrawn, moved, drifted = [], 0, 0, 0
        for _ in range(histories):
            found = list(replay(stepped(noise(rng, 120), 60, 1.05), 61))
            drifted += any(slides for _, slides in found)
            places = [
                [c.index for c in changes if c.settled and abs(c.index - 60) < 20] for changes, _ in found
            ]
            if any(places):
                first = next(i for i, place in enumerate(places) if place)
                waits.append(first + 1)
                withdrawn += not all(places[first:])
                moved += any(place and places[first][0] not in place for place in places[first:])
        wait = f"{np.median(waits):.0f}" if waits else "-"
        print(f"{name:20}{len(waits):8}{wait:>13}{withdrawn:11}{moved:7}{drifted:9}")


def ramps(rng, histories=40):
    print(f"\n40 commits of +0.3% (+12.7%), replayed {histories} times, half of them between flat stretches")
    print(f"{'noise':8}{'ever a step':>12}{'one drift':>11}{'size':>18}{'commits in':>12}{'index moved':>13}")
    for noise in (0, 0.001, 0.003, 0.005, 0.01):
        steps_seen, moved, sizes, waits = 0, 0, [], []
        for flat in (0, 50) * (histories // 2):
            found = list(replay(ramp(rng, noise, flat, flat), max(flat, 2)))
            steps_seen += any(c.settled for changes, _ in found for c in changes)
            moved += len({d.index for _, slides in found for d in slides}) > 1
            if len(last := found[-1][1]) == 1:
                sizes.append(last[0].change)
                waits.append(last[0].index - flat)
        size = f"{min(sizes):.1%} to {max(sizes):.1%}"
        print(f"{noise:<8.1%}{steps_seen:12}{len(sizes):11}{size:>18}{np.median(waits):12.0f}{moved:13}")


def milliseconds(*calls):
    """The median of each. They take turns, so that a busy machine slows them alike."""
    times = np.zeros((7, len(calls)))
    for turn, which in np.ndindex(times.shape):
        start = time.process_time()
        calls[which]()
        times[turn, which] = 1000 * (time.process_time() - start)
    return np.median(times, axis=0)


def speed(rng):
    from asv.step_detect import detect_steps

    print("\nMilliseconds of CPU, on 1% noise with a step of 5% every so many commits")
    print(f"{'commits':>8}{'every':>7}{'changes':>9}{'drifts':>8}{'asv':>8}{'asv ÷ changes':>15}")
    for count, every in (
        (200, 200),
        (200, 100),
        (1000, 1000),
        (1000, 500),
        (5000, 5000),
        (5000, 500),
        (5000, 50),
    ):
        values = 100 + rng.normal(size=count) + 5 * (np.arange(count) // every % 2)
        ours, drift, theirs = milliseconds(
            partial(find_changes, values),
            partial(find_drifts, values, find_changes(values)),
            partial(detect_steps, values.tolist()),
        )
        print(f"{count:8}{every:7}{ours:9.2f}{drift:8.2f}{theirs:8.1f}{theirs / ours:15.1f}")


if __name__ == "__main__":
    for measure in (quiet, steps, stability, ramps, speed):
        measure(np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0))
