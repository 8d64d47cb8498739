"""runners/ agrees with the program. runners/check.sh runs the engines' own validators."""

import json
import re
import shlex
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import typer
import yaml
from fastapi.testclient import TestClient

from perfwatch.cli import app
from perfwatch.cli.serve import DRAIN_SECONDS
from perfwatch.server.app import create_app
from perfwatch.server.probing import PATIENCE_SECONDS
from perfwatch.settings import Settings
from perfwatch.store.database import Database
from perfwatch.tracking.background import STOPPING_SECONDS

ROOT = Path(__file__).parents[2]
RUNNERS = ROOT / "runners"
MANUAL = ROOT / "docs" / "runners.md"
UNITS = sorted(RUNNERS.glob("systemd/*.service"))
IMAGES = sorted(RUNNERS.glob("docker/*.Dockerfile"))
MANIFESTS = sorted(RUNNERS.glob("kubernetes/*.yaml"))
COMPOSE = RUNNERS / "docker" / "compose.yaml"
BATCH = RUNNERS / "slurm" / "agent.sbatch"


def manifest(kind):
    [found] = [d for path in MANIFESTS for d in yaml.safe_load_all(path.read_text()) if d["kind"] == kind]
    return found["spec"]


def pods():
    return [
        manifest("Deployment")["template"]["spec"],
        manifest("ScaledJob")["jobTargetRef"]["template"]["spec"],
        manifest("CronJob")["jobTemplate"]["spec"]["template"]["spec"],
    ]


def services():
    return yaml.safe_load(COMPOSE.read_text())["services"]


def number(pattern, text):
    return int(re.search(pattern, text, re.MULTILINE)[1])


def command_lines():
    for path in [*UNITS, BATCH]:
        lines = re.findall(r"^(?:Exec\w+=\S+/|exec )perfwatch (.+)", path.read_text(), re.MULTILINE)
        assert lines, path
        yield from ([word for word in shlex.split(line) if not word.startswith("$")] for line in lines)
    for path in IMAGES:
        yield json.loads(re.search(r"^CMD (.+)", path.read_text(), re.MULTILINE)[1])
    for pod in pods():
        yield from (container["args"] for container in pod.get("initContainers", []) + pod["containers"])
    yield from (service["command"] for service in services().values() if "command" in service)


def test_every_command_line_parses():
    commands = typer.main.get_command(app).commands
    for name, *arguments in command_lines():
        commands[name].make_context(name, arguments)


def test_every_variable_is_a_setting():
    known = {f"PERFWATCH_{name.upper()}" for name in Settings.model_fields}
    for path in [*UNITS, *IMAGES, *MANIFESTS, COMPOSE, BATCH, RUNNERS / "isolate.sh", MANUAL]:
        assert set(re.findall(r"PERFWATCH_[A-Z_]+", path.read_text())) <= known, path


def test_every_engine_waits_longer_than_the_agent_drains():
    drain = r"--drain-seconds (\d+)"
    unit, batch = (RUNNERS / "systemd" / "perfwatch-agent@.service").read_text(), BATCH.read_text()
    assert number(drain, unit) + 60 < number(r"^TimeoutStopSec=(\d+)$", unit)
    assert number(drain, batch) + 60 < number(r"--signal=B:TERM@(\d+)$", batch)
    for pod in pods()[1:]:
        assert (
            number(drain, " ".join(pod["containers"][0]["args"])) + 60 < pod["terminationGracePeriodSeconds"]
        )
    agent = services()["agent"]
    assert number(drain, " ".join(agent["command"])) + 60 < 60 * number(r"(\d+)m", agent["stop_grace_period"])


def test_every_engine_waits_longer_than_the_service_drains():
    pod, unit = pods()[0], (RUNNERS / "systemd" / "perfwatch.service").read_text()
    _, pause = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    waits = [
        pod["terminationGracePeriodSeconds"] - int(pause),
        number(r"^TimeoutStopSec=(\d+)$", unit),
        number(r"(\d+)s", services()["service"]["stop_grace_period"]),
    ]
    assert min(waits) > DRAIN_SECONDS + STOPPING_SECONDS


def test_an_outage_of_the_database_takes_a_pod_out_of_service_and_does_not_restart_it(tmp_path):
    client = TestClient(create_app(Database(f"postgresql:///away?host={tmp_path}")))
    [container] = pods()[0]["containers"]
    for probe, status in (("livenessProbe", 200), ("readinessProbe", 503)):
        assert client.get(container[probe]["httpGet"]["path"]).status_code == status
        assert container[probe]["timeoutSeconds"] > PATIENCE_SECONDS


def test_the_testbed_is_registered_by_the_pod_that_will_measure():
    _, scaled, registering = pods()
    scaled["containers"][0]["args"].remove("--until-idle")
    registering["containers"][0]["args"].remove("--once")
    assert scaled == registering


def test_pods_are_unprivileged():
    for pod in pods():
        assert pod["automountServiceAccountToken"] is False
        for path in IMAGES:
            assert pod["securityContext"]["runAsUser"] == number(r"^USER (\d+)", path.read_text()) != 0


def test_the_scaler_reads_a_number_that_the_service_gives():
    [trigger] = manifest("ScaledJob")["triggers"]
    schema = create_app(Database(Settings().database_url)).openapi()
    answer = schema["paths"][urlsplit(trigger["metadata"]["url"]).path]["get"]["responses"]["200"]
    model = answer["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    fields = schema["components"]["schemas"][model]["properties"]
    assert fields[trigger["metadata"]["valueLocation"]]["type"] == "integer"


def test_the_compose_agent_cannot_reach_the_database():
    agent, database = services()["agent"], services()["database"]
    assert not set(agent.get("networks", ["default"])) & set(database["networks"])
    assert "ports" not in database


def test_an_image_is_given_what_the_wheel_is_built_from():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    given = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {"LICENSE", "README.md", "pyproject.toml", *packages.values()} <= given
