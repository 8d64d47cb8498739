import pytest

from perfwatch.model.price import PriceRequest, Rented
from perfwatch.model.traffic import TrafficRequest
from perfwatch.tracking.archive import DatabaseArchive
from perfwatch.tracking.operations import prices, pulls
from tests.fixtures.documents import row
from tests.fixtures.history import reading, run_at

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

RATE = {"benchmark": "decode", "metric": "throughput", "unit": "tokens/s", "better": "higher"}
SLOWER = {"verdict": "regression", "change": -0.2, "interval": (-0.21, -0.19), "base": 1000, "head": 800}


@pytest.fixture
def number(bot):
    """A million tokens take 1,000 s of a card that costs $3.60 an hour, so $1."""
    DatabaseArchive(bot.fleet.database).save_runs([run_at(0, [reading(1000, **RATE)])])
    bot.fleet.think()
    bot.fleet.call(prices.set_price, PriceRequest(basis=Rented(kind="rented", gpu_hour=3.6)))
    return bot.open()


def serve(bot, tokens):
    volume = {"per_month": tokens, "mix": [{"case": "decode"}]}
    bot.fleet.call(prices.set_traffic, TrafficRequest(output_tokens=volume))


def test_the_comment_has_the_projects_price_and_no_month_without_a_volume(bot, number):
    bot.report([row(**RATE, **SLOWER)])
    text = bot.text(number).replace("\u00a0", " ")
    assert ("$/M tokens" in text, "1.000 → 1.250" in text, "month" in text) == (True, True, False)


def test_with_a_volume_it_has_the_monthly_cost(bot, number):
    serve(bot, 4e9)
    bot.report([row(**RATE, **SLOWER)])
    priced = bot.fleet.call(pulls.price_comparison, bot.jobs()[0].result)
    assert priced.impact.dollars_per_month == pytest.approx(1000)
    assert "$1,000" in bot.text(number)


@pytest.mark.parametrize(("rows", "dollars"), [([row(**RATE)], 0), ([], None)])
def test_a_month_costs_nothing_more_only_if_the_mix_was_judged(bot, number, rows, dollars):
    serve(bot, 4e9)
    bot.report([row(benchmark="other", verdict="regression", change=0.5), *rows])
    assert bot.fleet.call(pulls.price_comparison, bot.jobs()[0].result).impact.dollars_per_month == dollars


def test_a_case_on_four_cards_is_priced_on_its_own_testbed(bot, number):
    large = RATE | {"benchmark": "large", "gpus": 4}
    DatabaseArchive(bot.fleet.database).save_runs([run_at(1, [reading(1000, **large)])])
    bot.fleet.think()
    volume = {"per_month": 4e9, "mix": [{"case": "large"}]}
    bot.fleet.call(prices.set_traffic, TrafficRequest(output_tokens=volume))
    bot.report([row(**large, **SLOWER)])
    priced = bot.fleet.call(pulls.price_comparison, bot.jobs()[0].result)
    assert (priced.gpu_hour_price, priced.impact.dollars_per_month) == pytest.approx((3.6, 4000))
