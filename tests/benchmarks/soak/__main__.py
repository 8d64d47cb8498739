"""Two replicas, three agents, uploads, pushes and pull requests, with one fault after another, on loopback.

    python -m tests.benchmarks.soak [--rounds 2] [--seed 0] [--logs FOLDER]

A round has each fault once. Then all is mended, and the checks must hold within --settle seconds.
Last, what is stored is damaged on purpose, to show that each check can fail. It exits with 1 otherwise.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.soak.checks import CHECKS, SABOTAGE, log_problems
from tests.benchmarks.soak.deployment import deployed
from tests.benchmarks.soak.faults import FAULTS
from tests.benchmarks.soak.traffic import Traffic

FAULTS_A_PUSH, FAULTS_A_PULL = 7, 3
LONGEST_CALM = 4


def torment(system, traffic, chance, rounds):
    faults = [fault for _ in range(rounds) for fault in chance.sample(FAULTS, len(FAULTS))]
    for number, fault in enumerate(faults):
        if number % FAULTS_A_PUSH == 0:
            traffic.push()
        if number % FAULTS_A_PULL == 0:
            traffic.open_pull()
        time.sleep(chance.uniform(0, LONGEST_CALM))
        print(f"{number + 1}/{len(faults)} {fault.__name__.replace('_', ' ')}", file=sys.stderr)
        fault(system, traffic, chance)
    return len(faults)


def settle(system, traffic, seconds):
    """Returns what is still wrong then."""
    deadline, clean = time.monotonic() + seconds, 0
    while clean < 3:  # an analysis may yet queue a job
        time.sleep(3)
        system.github.carry_out_late()
        problems = [problem for check in CHECKS for problem in check(system, traffic)]
        clean = 0 if problems else clean + 1
        if time.monotonic() > deadline:
            break
    return problems


def summarise(system, traffic):
    site, github = system.site, system.github
    jobs = site.jobs()
    attempts = Counter(attempt.outcome for job in jobs for attempt in site.attempts(job))
    print(f"Killed: {dict(system.killed)}")
    print(f"Answers lost: {system.front.answers_lost} of the service's, ", end="")
    print(f"{system.to_database.answers_lost} to a COMMIT")
    print(f"Uploads: {len(traffic.acknowledged)} acknowledged; answers {dict(traffic.answers)}")
    print(f"Jobs: {dict(Counter(job.state for job in jobs))}, with {len(site.runs())} runs")
    print(f"Attempts: {dict(attempts)}")
    print(f"Alerts: {len(site.alerts())}, for {len(traffic.slow_commits)} slow commits")
    print(f"Pull requests: {len(traffic.pulls)}, with {len(github.all_comments)} comments; ", end="")
    print(f"{len(github.asked('DELETE', 'comments'))} deletions were asked for")
    failed = sum(each.status in (None, 401, 403, 502) for each in github.asked())
    print(f"GitHub: {failed} of {len(github.requests)} requests failed, ", end="")
    print(f"and {sum(each.status != 202 for each in github.deliveries)} of {len(github.deliveries)} webhooks")


def unnoticed_sabotage(system, traffic):
    system.halt()  # or it would mend the damage
    for damage, check in SABOTAGE:
        before = set(check(system, traffic))
        damage(system, traffic)
        found = sorted(set(check(system, traffic)) - before)
        print(f"Sabotage, {damage.__name__.replace('_', ' ')}: {found[0] if found else 'UNNOTICED'}")
        if not found:
            yield f"{check.__name__} cannot fail"


def soak(folder, chosen):
    chance = random.Random(chosen.seed)
    with deployed(folder) as system:
        traffic, started = Traffic(system, chance), time.monotonic()
        with traffic.uploading():
            count = torment(system, traffic, chance, chosen.rounds)
            system.mend()
            mended = time.monotonic()
        problems = settle(system, traffic, chosen.settle)
        print(f"{count} faults in {mended - started:.0f} s, and {time.monotonic() - mended:.0f} s to settle")
        summarise(system, traffic)
        return [*problems, *unnoticed_sabotage(system, traffic), *log_problems(system, traffic)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, choices=range(1, 21), metavar="1-20")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settle", type=float, default=900)
    parser.add_argument("--logs", type=Path, help="where to keep the processes' logs")
    chosen = parser.parse_args()
    os.environ |= {"no_proxy": "127.0.0.1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(prefix="perfwatch-soak-") as name:
        try:
            problems = soak(Path(name), chosen)
        finally:
            for log in Path(name).glob("*/*log") if chosen.logs else ():
                chosen.logs.mkdir(parents=True, exist_ok=True)
                shutil.copy(log, chosen.logs / f"{log.parent.name}.log")
    print(*(f"FAILED: {problem}" for problem in problems) if problems else ["Every check holds."], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
