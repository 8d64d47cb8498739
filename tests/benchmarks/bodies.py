"""What hostile and very large bodies cost a real server whose memory is capped.

    python -m tests.benchmarks.bodies

Prints a Markdown table. It fails if the server dies, answers 500, or logs a traceback.
"""

import json
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from perfwatch.model.explanation import ExplanationWithTraces, Trace
from perfwatch.model.run import LARGEST_DOCUMENT, MOST_RESULTS
from perfwatch.server.imports import HEAVIEST_FILE
from perfwatch.server.room import HEAVIEST
from tests.fixtures import bodies
from tests.fixtures.bodies import CROWDED, IMPORTS, LARGE, WEBHOOKS
from tests.fixtures.database import running_postgres
from tests.fixtures.documents import result, run, sha
from tests.fixtures.explanations import explanation
from tests.fixtures.history import PROJECT
from tests.fixtures.server import serving

# Of address space, beyond what it has at its start. Freed heap counts too, so 800 MB is too little.
CAP = 1200 * 10**6
RUNS = LARGE[0]


def trials():
    """A name, and the routes and bodies that are sent at once."""
    everywhere = (*LARGE, IMPORTS, WEBHOOKS)
    yield "33 MiB, to each of 6 routes", [(route, bytes(33 * 2**20)) for route in everywhere]
    yield "1 MiB of `[`, likewise", [(route, b"[" * 2**20) for route in everywhere]
    for item in (b"0", b"[]", b"{}"):
        body = bodies.repeated(item, 25 * 2**20)
        yield f"25 MiB of `{item.decode()},`, likewise", [(route, body) for route in everywhere]
    yield "A ZIP archive of 480 MiB of zeros", [(IMPORTS, bodies.zipped(bytes(30 * 2**20), 16))]
    yield "4 GiB of zeros in gzip, as an import", [(IMPORTS, bodies.gzip_bomb(4096))]
    traces = [Trace(case=0, side="head", gzip=bodies.gzip_bomb(15_000))]
    traced = ExplanationWithTraces(explanation=explanation(), traces=traces)
    yield (
        "15 GiB of them as a trace, which is stored unopened",
        [(LARGE[2], traced.model_dump_json().encode())],
    )
    yield "An asv file that stands for 4 million results", [(IMPORTS, bodies.multiplying_asv_file(100))]
    failures = b"commit,benchmark,value,unit\n" + f"{sha(1)},a,0,s\n".encode() * 600_000
    yield "A table of 600,000 failures", [(IMPORTS, failures)]
    wide = json.dumps({"id": "😀" + "a" * (LARGEST_DOCUMENT - 20)}, ensure_ascii=False).encode()
    yield "One string of 32 MiB", [(RUNS, wide)]
    heaviest = {kind: bodies.weighing(kind, HEAVIEST) for kind in CROWDED}
    for kind, body in heaviest.items():
        yield f"As many {kind} as are let in", [(RUNS, body)]
        yield "Likewise, as an import", [(IMPORTS, bodies.weighing(kind, HEAVIEST_FILE))]
    yield "Those six, twice each, at once", [(RUNS, body) for body in heaviest.values()] * 2
    draw = random.Random(0).random
    results = [result(params={"n": n}, trials=[[draw() for _ in range(10)]]) for n in range(MOST_RESULTS)]
    yield (
        f"A sound run of {MOST_RESULTS:,} results",
        [(RUNS, run(results=results).model_dump_json().encode())],
    )


def measure(server, client, requests):
    process, slowest = psutil.Process(server.process.pid), 0
    bodies.peak_bytes(server)
    started, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(len(requests)) as pool:
        sent = [pool.submit(bodies.post, client, route, body, chunked=True) for route, body in requests]
        while not all(each.done() for each in sent):
            asked = time.perf_counter()
            client.get("/healthz").raise_for_status()
            slowest = max(slowest, time.perf_counter() - asked)
            time.sleep(0.05)
    statuses = Counter(each.result().status_code for each in sent)
    assert max(statuses) < 500, server.log.read_text()
    return (
        ", ".join(map(str, sorted(statuses))),
        f"{time.perf_counter() - started:.1f} s",
        f"{sum(process.cpu_times()[:2]) - cpu:.1f} s",
        f"{slowest:.1f} s",
        f"{bodies.peak_bytes(server) / 1e6:.0f} MB",
    )


def main():
    with (
        running_postgres() as postgres,
        postgres.database() as url,
        tempfile.TemporaryDirectory() as folder,
        serving(url, Path(folder), **bodies.SETTINGS) as server,
        server.client(PROJECT) as client,
    ):
        client.timeout = 300
        client.get("/healthz")
        bodies.cap_memory(server, CAP)
        print(f"At rest: {bodies.peak_bytes(server) / 1e6:.0f} MB\n")
        print("| Body | Answer | Time | Server's CPU | Slowest health check | Peak memory |")
        print("| --- " * 6 + "|")
        for name, requests in trials():
            print("|", " | ".join((name, *measure(server, client, requests))), "|", flush=True)
        time.sleep(1)
        print(f"\nAfterwards: {psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f} MB")
        assert "Traceback" not in server.log.read_text(), server.log.read_text()


if __name__ == "__main__":
    main()
