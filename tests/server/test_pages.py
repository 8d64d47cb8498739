import pytest

from perfwatch.server.pages import PAGE_SIZE
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from tests.fixtures.documents import comparison, mixed_rows, row, sha, unmeasured_row
from tests.fixtures.server import serving

HTML = '"><img src=x onerror=alert(1)></title><script>alert(1)</script>{{7*7}}'
LONG = "unbroken" * 40


def named(name, comparison_id):
    """A comparison with `name` wherever a user's text can be."""
    revision = {"label": name, "sha": sha(name), "subject": name}
    rows = [
        row(
            benchmark=name, params={name: name}, metric=name, unit=name, method=name, processes=4, reason=name
        ),
        unmeasured_row(benchmark=name, verdict="failed", reason=name),
    ]
    return comparison(
        rows, name, id=comparison_id, base=revision, head=revision, testbed={"name": name}, notes=[name]
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with serving(f"sqlite:///{folder / 'results.db'}", folder) as server:
        archive = open_archive(Settings(database_url=server.database_url, server=None), "any")
        older = [comparison([]) for _ in range(PAGE_SIZE)]
        mixed = comparison(mixed_rows(), id="mixed", gpu_hour_price=2.5)
        for measured in (*older, named(HTML, "html"), named(LONG, "long"), mixed):
            archive.save_comparison(measured)
        yield server


def shown_cases(page):
    return [text.split("\n")[0] for text in page.locator("th[scope=rowgroup]:visible").all_inner_texts()]


def test_an_empty_dashboard_says_what_to_do(page, site):
    page.set_extra_http_headers({"Authorization": f"Bearer {site.token('empty')}"})
    page.goto(site.url)
    assert "perfwatch compare main...HEAD" in page.inner_text("main")


def test_the_list_leads_to_the_verdicts_worst_first(page, site):
    page.goto(site.url)
    page.locator(".list a").first.click()
    page.wait_for_url("**/comparisons/mixed")
    assert page.get_by_role("heading").inner_text().startswith("Regressed")
    assert shown_cases(page)[:2] == ["kernels.time_rmsnorm", "kernels.time_attention"]
    assert "Cost assumes $2.50 per GPU-hour" in page.inner_text(".notes")
    assert page.problems == []


def test_older_comparisons_are_on_the_next_page(page, site):
    page.goto(site.url)
    assert page.locator(".list a").count() == PAGE_SIZE
    page.get_by_role("link", name="Older").click()
    page.wait_for_url("**/?page=2")
    assert page.locator(".list a").count() == 3
    assert page.locator("nav a").all_inner_texts() == ["Newer"]


@pytest.mark.parametrize("width", [1200, 360])
def test_the_filter_finds_cases_and_verdicts(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{site.url}/comparisons/mixed")
    for typed, cases in {
        " GEMM": ["kernels.time_gemm(n=4096)"],
        "regression": ["kernels.time_rmsnorm"],
        "no such case": [],
    }.items():
        page.get_by_role("searchbox").fill(typed)
        assert shown_cases(page) == cases
        assert page.get_by_text("No case matches").is_visible() == (not cases)
    page.get_by_role("searchbox").clear()
    assert len(shown_cases(page)) == 4
    assert page.problems == []


@pytest.mark.parametrize("path", ["/", "/comparisons/html"])
def test_names_with_html_stay_text(page, site, path):
    page.goto(site.url + path)
    assert HTML in page.inner_text("main")
    assert page.locator("img:not(header img), script:not([src])").count() == 0
    assert page.problems == []


@pytest.mark.parametrize("width", [1200, 360])
@pytest.mark.parametrize("path", ["/", "/comparisons/mixed", "/comparisons/long"])
def test_every_verdict_is_on_the_screen(page, site, path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(site.url + path)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    edges = page.locator(".badge").evaluate_all(
        "all => all.map(badge => badge.getBoundingClientRect().right)"
    )
    assert 0 < min(edges) <= max(edges) <= width


def test_a_missing_comparison_gets_a_page(page, site):
    assert page.goto(f"{site.url}/comparisons/absent").status == 404
    assert "there is no such comparison" in page.inner_text("main")
