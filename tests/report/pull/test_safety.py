"""No users' text can act as Markdown, and no amount of it makes a comment too large."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfwatch.model.pull import Acceptance, Part
from perfwatch.report.pull import markdown
from perfwatch.report.pull.comment import render, title
from perfwatch.report.pull.markers import sections_in
from perfwatch.report.pull.merged import render_alert
from perfwatch.report.pull.sections import MOST_BYTES, compose
from tests.fixtures.documents import unmeasured_row
from tests.fixtures.explanations import explained_case
from tests.fixtures.pull_reports import (
    BASE,
    HEAD,
    PARSER,
    URL,
    accepting,
    alert,
    code_in,
    decoding,
    failing,
    finding,
    moved,
    noisy,
    part,
    profiled,
    report,
    slower,
    visible,
)

SIGN = "ǂ"  # which perfwatch never writes, so that users' text can be told from its own
TRICKS = [
    *"`|\\$*_~[]<>#&!:\n\r\t \u202e\u2028\x1b\x85",
    *[
        "``",
        "```",
        "`" * 90,
        "\\|",
        "\\\\|",
        "@name",
        "#1",
        "GH-1",
        "a/b#1",
        ":tada:",
        "$x$",
        "www.a.example",
    ],
    *[
        "<!--",
        "-->",
        "</details>",
        "<img src=x>",
        "![a](b)",
        "\n/perfwatch run",
        "\n```\n",
        "\n<!-- pw-detail -->\n",
    ],
    "\n\n<!-- pw-why end -->",
    ": ",
    f"\n<!-- pw:{HEAD} 9.9.18.0.0.0.0.0 eA -->\n",
]
pieces = st.lists(st.sampled_from([*TRICKS, SIGN]), max_size=4).map("".join)
hostile = st.tuples(pieces, pieces).map(lambda halves: SIGN.join(half[:240] for half in halves))
OWN_HTML = re.compile(
    r"<!-- (perfwatch:|pw:|pw-)[\w .+/]+ -->|<details( open)?><summary>[\w ,:()]+</summary>|</details>"
)


def assert_inert(comment):
    assert markdown.size(comment) <= MOST_BYTES
    assert not markdown.UNSAFE.search(comment.replace("\n", ""))
    tokens = PARSER.parse(comment)
    html = [token.content.strip() for token in tokens if token.type == "html_block"]
    assert all(OWN_HTML.fullmatch(block) for block in html)
    assert sum(block.startswith("<details") for block in html) == html.count("</details>")
    for token in tokens:
        outside_code = [child for child in token.children or () if child.type != "code_inline"]
        prose = "".join(child.content for child in outside_code if child.type == "text")
        assert not re.search(f"[{SIGN}@#`|\\\\*]", prose)
        assert prose.count("$") <= 1
        for child in outside_code:
            assert child.type != "image"
            assert child.type != "html_inline" or child.content == "<br>"
            assert child.type != "link_open" or child.attrs["href"] == URL
    # The parser would pad a short row and cut a long one, so the cells are counted in the source.
    lines = comment.split("\n")
    in_tables = set()
    for start, end in (token.map for token in tokens if token.type == "table_open"):
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in lines[start:end]}) == 1
        in_tables.update(range(start, end))
    assert in_tables == {index for index, line in enumerate(lines) if line.startswith("|")}
    fenced = {index for token in tokens if token.type == "fence" for index in range(*token.map)}
    assert all(index in fenced for index, line in enumerate(lines) if line.lstrip().startswith("/perfwatch"))


def part_full_of(texts):
    name, value, metric, unit, reason, other = texts
    case = {"benchmark": name, "params": {other: value}, "method": other, "reason": reason}
    rows = [
        slower(**case, metric=metric, unit=unit),
        moved(-0.1, 1, "improvement", **case, metric="throughput", unit=unit),
        *(each | {"benchmark": other} for each in decoding(0.15, 0.2)),
        *(slower(benchmark=value, params={"n": str(n)}, unit=unit) for n in range(12)),
        failing(benchmark=metric, params={"fails": value}, reason=reason),
        noisy(benchmark=unit, params={"noisy": value}, reason=reason),
        unmeasured_row(benchmark="left", verdict="skipped", reason=f"not measured: {reason}"),
    ]
    revision = {"label": value, "sha": BASE, "subject": reason}
    header = {"base": revision, "testbed": {"name": other}, "notes": list(texts), "gpu_hour_price": 2}
    return part(rows, name, {"dollars_per_month": 5, "reason": reason}, **header)


def profile_full_of(kernel, text):
    (finding,) = explained_case().findings
    said = {"summary": text, "evidence": [text] * 20, "try_first": text, "why_that_answer": text}
    return {"kernel": kernel, "notes": [text] * 3, "findings": [finding.model_copy(update=said)] * 4}


class TestUsersText:
    @given(st.tuples(*[hostile] * 3))
    def test_appears_only_as_code_in_a_profile(self, texts):
        name, kernel, text = texts
        measured = part([slower(benchmark=name, params={"n": str(n)}) for n in range(2)])
        comment = render(report(profiled(measured, **profile_full_of(kernel, text))))
        assert_inert(comment)
        assert comment.count("**Why**") == 2
        (section,) = sections_in(comment)
        assert section.without_why().markdown == sections_in(render(report(measured)))[0].markdown

    @given(st.tuples(*[hostile] * 6), st.booleans(), st.booleans())
    def test_appears_only_as_code(self, texts, is_accepted, is_alone):
        measured = part_full_of(texts)
        others = [] if is_alone else [Part(name=f"{texts[1]}2", stage="failed", reason=texts[2])]
        acceptances = [accepting(measured, *texts[:2])] * is_accepted
        details = {
            "notices": texts[:2],
            "acceptances": acceptances,
            "explained": True,
            "takes_commands": True,
        }
        subject = report(measured, *others, **details)
        comment = render(subject)
        assert_inert(comment)
        assert SIGN not in title(subject)
        assert len(sections_in(comment)) == len(subject.parts)
        assert compose(sections_in(comment)) == comment

    @given(st.tuples(*[hostile] * 4), st.sampled_from(["open", "accepted", "fixed"]), st.booleans())
    def test_appears_only_as_code_in_an_alert(self, texts, state, is_proven):
        name, metric, unit, other = texts
        case = {"benchmark": name, "params": {other: unit}, "testbed": other, "unit": unit}
        changes = [
            finding(**case, metric=metric, kind="budget", limit=3),
            finding(**case, verdict="improvement"),
            finding(benchmark=other, verdict="failed", kind="failure", reason=name),
        ]
        proof = {"investigation": 1, "culprit": BASE, "subject": name} if is_proven else None
        triage = {"state": state, "owner": name, "note": metric, "link": other, "impact": {"reason": unit}}
        subject = alert(changes=changes, subject=other, branch=name, proof=proof, **triage)
        assert_inert(render_alert(name, subject, other if state == "accepted" else None))

    @pytest.mark.parametrize(
        "name",
        ["a::b", "a/b", "a|b", "a\\|b", "a\\", "`a` ``b``", "gemm<128,64>", "@name", "a_b_*c*", "&amp;"],
    )
    def test_names_with_separators_stay_intact(self, name):
        """User report 11."""
        comment = render(report(part([slower(benchmark=name), noisy(benchmark=name, params={"n": "1"})])))
        assert_inert(comment)
        assert {name, f"{name}(n=1)"} <= set(code_in(comment))

    def test_no_fence_is_longer_than_github_reads(self):
        assert "`" * 80 not in markdown.code("`" * 100)

    def test_a_link_cannot_be_left(self):
        assert (
            markdown.link("Log", "https://a.example/x) @b $c") == "[Log](https://a.example/x%29%20@b%20%24c)"
        )
        assert markdown.link("Log", "javascript:alert(1)") == ""


def many_changes():
    return part([row for n in range(2000) for row in decoding(-0.02 - n / 10_000, 0, n)], gpu_hour_price=2.5)


class TestSize:
    def test_two_thousand_changes_fit_worst_first_with_a_count_and_a_link(self):
        """User report 21."""
        comment = render(report(many_changes()))
        assert_inert(comment)
        assert re.findall(r"^\| `.*?batch=(\d+)", comment, re.M) == [str(n) for n in range(1999, 1949, -1)]
        seen, folded = visible(comment).split("<details>")
        assert "These are the worst 10 of 2,000 changed cases." in seen
        assert f"1,950 more cases omitted: see the [dashboard]({URL})." in folded

    def test_two_thousand_accepted_changes_take_no_quadratic_time(self):
        measured = many_changes()
        subject = report(measured, acceptances=[accepting(measured)], explained=True)
        started = time.process_time()
        comment = render(subject)
        assert time.process_time() - started < 2  # matching each against each takes ten times as long
        assert "2,000 cases got worse, and that was accepted" in comment

    @pytest.mark.parametrize("filler", ["😀", "`" * 16 + "|", "'"])
    def test_the_longest_of_everything_fits_with_its_results(self, filler):
        name, text = (filler * 500)[:496], (filler * 4000)[:3996]
        params = {f"{name}{n}": text for n in range(50)}
        case = {"params": params, "unit": name, "method": name, "reason": text}
        rows = [
            kind(benchmark=f"{name}{n}{mark}", metric=f"{name}{m}", **case)
            for mark, kind in enumerate([slower, noisy, failing])
            for n in range(12)
            for m in range(7)
        ]
        measured = part(rows, name, {"reason": text}, notes=[text] * 1000, testbed={"name": name})
        waiver = Acceptance(by=name, reason=text, head=HEAD, changes=[])
        notices = [f"{text}{n}" for n in range(100)]
        measured = profiled(measured, **profile_full_of(name, text))
        comment = render(report(measured, explained=True, notices=notices, acceptances=[waiver]))
        assert_inert(comment)
        assert "**regressed**" in comment
        assert "997 more caveats" in comment
