"""What users do meanwhile, and what they are entitled to expect of it."""

import itertools
import threading
import time
from collections import Counter
from contextlib import contextmanager

import httpx2

from tests.benchmarks.soak.deployment import UPLOADS
from tests.fixtures.documents import result, run, sha
from tests.fixtures.fleet import add_commits

COMMITS_A_PUSH, RESULTS_A_RUN = 8, 20
UPLOAD_PAUSE = 0.5
STEP = 1.2


class Traffic:
    def __init__(self, system, chance):
        self._system, self._chance = system, chance
        self.tip, self.slow_commits = system.first, []
        self.pulls = {}  # the conclusion that each one's check must come to
        self.acknowledged, self.answers = [], Counter()

    def push(self):
        """One of its commits is slower."""
        files, slow = [{} for _ in range(COMMITS_A_PUSH)], self._chance.randrange(COMMITS_A_PUSH)
        files[slow] = self._slower()
        pushed = add_commits(self._system.remote, files)
        self.tip = pushed[-1]
        self.slow_commits.append(pushed[slow])
        self._system.github.push()

    def open_pull(self):
        branch, is_slower = f"change-{len(self.pulls)}", len(self.pulls) % 2
        add_commits(self._system.remote, [self._slower() if is_slower else {"a": branch}], branch, self.tip)
        self.pulls[self._system.github.open_pull(branch)] = "failure" if is_slower else "success"

    @contextmanager
    def uploading(self):
        done = threading.Event()
        thread = threading.Thread(target=self._upload, args=(done,))
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _slower(self):
        return {"engine.py": f"COST = {STEP ** (len(self.slow_commits) + 1)}\n"}

    def _upload(self, done):
        """Sends each run until it is acknowledged. Every second one has no id but its content."""
        headers = {"Authorization": f"Bearer {self._system.upload_token}"}
        with httpx2.Client(base_url=self._system.front.url, headers=headers, trust_env=False) as client:
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                results = [result(params={"n": n}, trials=[[1.0, 2.0 + n]]) for n in range(RESULTS_A_RUN)]
                commit, name = {"sha": sha(number)}, f"run-{number}" if number % 2 else None
                sent = run(project=UPLOADS, id=name, commit=commit, results=results)
                while not done.is_set():
                    if self._post(client, sent):
                        self.acknowledged.append(sent)
                        break

    def _post(self, client, sent):
        time.sleep(UPLOAD_PAUSE)
        try:
            status = client.post("/api/v1/runs", content=sent.model_dump_json(), timeout=60).status_code
        except httpx2.TransportError:
            status = "none"
        self.answers[status] += 1
        return status in (200, 201)
