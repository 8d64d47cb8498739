"""Alerts in words, for the API, the terminal and notifications alike."""

import shlex
from collections.abc import Callable, Iterable, Sequence

from perfwatch.model.alert import BAD_NEWS, Alert, Finding, Impact
from perfwatch.model.fields import storable
from perfwatch.model.series import EnvironmentChange
from perfwatch.model.verdict import Verdict
from perfwatch.report import numbers
from perfwatch.report.comparison import RESTATED
from perfwatch.report.text import plain

MOST_PHRASES = 4
MOST_FACTS = 3
MOST_LINES = 10
LONGEST_NAME = 200
SPEEDS = ("throughput", "time", "latency")


def summary_of(findings: Sequence[Finding], environment: Sequence[EnvironmentChange]) -> str:
    """Of findings in order, worst first: what happened to the first one's case, and how many more moved."""
    worst = findings[0]
    its_own = [each for each in findings if (each.case, each.testbed) == (worst.case, worst.testbed)]
    text = f"{short(worst.case)} on {short(worst.testbed)}: {trade_off(its_own)}"
    others = [each for each in findings if (each.case, each.testbed) != (worst.case, worst.testbed)]
    if others:
        text += f"; and {numbers.counted(_count_cases(others), 'more case')}"
    if worst.kind != "silence" and (
        silent := _count_cases(each for each in others if each.kind == "silence")
    ):
        text += f", {silent:,} of them silent"
    if worst.kind == "environment":
        differs = describe_environment(environment) or "nothing that is recorded"
        text += f". The code is cleared: an older commit does the same. What differs: {differs}"
    elif environment:
        text += f". The environment changed at the same point: {describe_environment(environment)}"
    if worst.proof and worst.proof.share is not None:
        text += f". {describe_share(worst.proof.share)}"
    return f"{text}."


def describe_share(share: float) -> str:
    if share < 1:
        return f"It explains only {share:.0%} of the step"
    return "It is more than the step, so other commits took a part of it back"


def _count_cases(findings: Iterable[Finding]) -> int:
    return len({(each.case, each.testbed) for each in findings})


def trade_off(findings: Sequence[Finding]) -> str:
    """Of one case: "15% faster, 20% more power, 2% more energy per request"."""
    moved = {each.metric: each for each in findings if each.is_move}
    speed = next((moved[name] for name in SPEEDS if name in moved and moved[name].gating), None)
    restated = RESTATED | ({"time"} if speed and speed.metric == "throughput" else set())
    told = [each for each in findings if each.gating or each.metric not in restated] or findings
    told = sorted(told, key=lambda each: (each.kind != "failure", each is not speed, each.unit != "W"))
    phrases = list(
        dict.fromkeys(_phrase(each, speed is not None and each.metric == speed.metric) for each in told)
    )
    more = [numbers.counted(len(phrases) - MOST_PHRASES, "more metric")] if phrases[MOST_PHRASES:] else []
    return ", ".join(phrases[:MOST_PHRASES] + more)


def _phrase(finding: Finding, as_speed: bool) -> str:
    metric = short(finding.metric).replace("_", " ")
    why = f" ({short(finding.reason)})" if finding.reason else ""
    if finding.verdict is Verdict.FAILED:
        return f"fails{why}"
    if finding.kind == "silence":
        return f"no results since {str(finding.last_before)[:8]}{why}"
    if finding.kind == "budget":
        level, limit = _value(finding.after, finding), _value(finding.limit, finding)
        return f"{metric} of {level} breaks its budget of {limit}{why}"
    if finding.change is None or (finding.before or 0) < 0:  # a ratio of negative levels has the wrong sign
        text = f"{metric} from {_value(finding.before, finding)} to {_value(finding.after, finding)}"
    elif as_speed:
        text = describe_speed(finding.change, finding.verdict)
    else:
        text = describe_move(finding.change, metric, finding.unit)
    return f"{text} by slow drift" if finding.kind == "drift" else text


def describe_speed(change: float, verdict: Verdict) -> str:
    return f"{_size(change)} {'slower' if verdict in BAD_NEWS else 'faster'}"


def describe_move(change: float, metric: str, unit: str | None) -> str:
    words = ("more", "less") if unit in ("W", "J", "B") else ("higher", "lower")
    return f"{_size(change)} {words[change < 0]} {metric}"


def _size(change: float) -> str:
    size = abs(change)
    return f"{size:.0%}" if 0.1 <= size < 100 else numbers.percent(size, signed=False).replace(".0%", "%")


def _value(value: float | None, finding: Finding) -> str:
    return numbers.NOTHING if value is None else numbers.quantity(value, short(finding.unit or ""))


def short(text: str) -> str:
    """On one line, so that no name or reason can pass for a line of perfwatch's own."""
    return storable(" ".join(plain(text).plain.split()), LONGEST_NAME)


def describe_environment(changes: Sequence[EnvironmentChange]) -> str:
    told = [
        f"{short(change.fact)} {short(change.before or 'none')} → {short(change.after or 'none')}"
        for change in changes[:MOST_FACTS]
    ]
    return ", ".join(told) + (" and more" if changes[MOST_FACTS:] else "")


def culprit_of(alert: Alert) -> str:
    return (alert.proof and alert.proof.culprit) or alert.commit


def describe_proof(alert: Alert) -> str | None:
    if alert.proof is None or alert.kind == "environment":
        return None
    against = "against its parent" if alert.proof.culprit else "from one end of the range to the other"
    return f"Confirmed side by side, {against}"


def describe_place(alert: Alert, quote: Callable[[str], str] = short) -> str:
    """The commit, or the range that the culprit lies in. Users' text goes through `quote`."""
    commit = f"{alert.commit[:8]} {quote(alert.subject or '')}".strip()
    branch = f" on {quote(alert.branch)}" if alert.branch else ""
    if alert.suspect_count == 0:
        blame = "no commit" if alert.kind == "environment" else "no one commit"
        return f"from {alert.commit[:8]}{branch}; {blame} is to blame"
    if alert.proof and alert.proof.culprit not in (None, alert.commit):
        merged = f"{culprit_of(alert)[:8]} {quote(alert.proof.subject or '')}"
        return f"{merged}, merged by {alert.commit[:8]}{branch}"
    span = f"{str(alert.last_before)[:8]}..{alert.first_after[:8]}"
    if not alert.suspects_complete:
        return f"somewhere in {span}{branch}; no run lists all the commits between"
    if alert.suspect_count == 1:
        return f"{commit}{branch and f' ({quote(str(alert.branch))})'}"
    return f"one of {alert.suspect_count:,} commits{branch}, {span}"


def describe_impact(impact: Impact) -> str | None:
    if not (impact.dollars_per_month or impact.kwh_per_month):
        return None
    figures = []
    if (dollars := impact.dollars_per_month) is not None:
        figures.append(f"{'−' if dollars < 0 else '+'}${abs(dollars):,.2f}")
    if (energy := impact.kwh_per_month) is not None:
        figures.append(f"{'−' if energy < 0 else '+'}{abs(energy):,.1f} kWh")
    return f"{' and '.join(figures)} a month, modelled"


def change_cells(finding: Finding) -> tuple[str, ...]:
    """A row under CHANGE_COLUMNS."""
    words = {"drift": f"{finding.verdict}, drift", "budget": "past budget", "silence": "silent"}
    words["environment"] = f"{finding.verdict}, machine"
    word = words.get(finding.kind, finding.verdict)
    if not finding.gating:
        word = {"regression": "worse", "improvement": "better"}.get(finding.verdict, word)
    return (
        word
        + ("" if finding.settled else "?")
        + (", over" if finding.is_bad and finding.recovered_at else ""),
        numbers.percent(finding.change),
        numbers.interval(finding.interval),
        _value(finding.before, finding),
        _value(finding.after, finding),
        finding.metric,
        finding.case,
        finding.testbed,
    )


CHANGE_COLUMNS = ("verdict", "change", "95% interval", "before", "after", "metric", "case", "testbed")


def headline(alert: Alert) -> str:
    words = {"step": alert.verdict, "drift": f"{alert.verdict} by drift", "budget": "past budget"}
    return (words | {"failure": "failing", "silence": "no data", "environment": "environment change"})[
        alert.kind
    ]


def notification(project: str, alert: Alert) -> tuple[str, str]:
    """A title, and a body in plain text."""
    fixed = alert.state == "fixed" and alert.recovered_at
    what = (
        f"fixed at {fixed[:8]}"
        if fixed
        else f"{headline(alert)} {'at' if alert.suspect_count else 'from'} {culprit_of(alert)[:8]}"
    )
    lines = [alert.summary, f"Commit: {describe_place(alert)}"]
    if proof := describe_proof(alert):
        lines.append(f"{proof}.")
    if cost := describe_impact(alert.impact):
        lines.append(f"Cost: {cost}")
    if (count := sum(alert.counts.values())) > 1:
        lines += [
            f"- {short(each.case)} on {short(each.testbed)}: {_phrase(each, as_speed=False)}"
            for each in alert.changes[:MOST_LINES]
        ]
        lines += [f"- and {count - MOST_LINES:,} more"] if count > MOST_LINES else []
    lines.append(f"Details: perfwatch alerts show {alert.number} --project {shlex.quote(short(project))}")
    return f"{short(project)}: alert {alert.number}, {what}", "\n".join(lines)


def digest(project: str, first: Sequence[Alert], count: int) -> tuple[str, str]:
    """One notification for `count` alerts."""
    lines = [
        f"- {alert.number}, {'fixed' if alert.state == 'fixed' else headline(alert)}, "
        f"{culprit_of(alert)[:8]}: {alert.summary}"
        for alert in first
    ]
    lines += [f"- and {count - len(first):,} more"] if count > len(first) else []
    lines.append(f"Details: perfwatch alerts --project {shlex.quote(short(project))}")
    return f"{short(project)}: {count:,} alerts", "\n".join(lines)
