import email
import email.policy
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.controller import Controller

from perfwatch.errors import InvalidError
from perfwatch.model.project import TargetRequest
from perfwatch.store import outbox
from perfwatch.tracking.delivery import LEASE, MOST_ATTEMPTS, check_target, deliver_next
from perfwatch.tracking.operations import targets
from perfwatch.tracking.watch.analysing import analyse
from tests.fixtures.documents import sha
from tests.fixtures.history import PROJECT, noisy, reading, run_at, runs_of

STEP = noisy([100] * 20 + [110] * 10)


def subscribe(watched, url):
    watched.add(*runs_of(STEP[:1]))
    return watched.call(targets.add_target, TargetRequest(url=url))


def drain(watched, later=timedelta()):
    while deliver_next(watched.database, lambda: datetime.now(UTC) + later):
        pass
    return watched.call(targets.list_targets).items[0]


def test_an_alert_is_told_once_and_again_when_it_is_fixed(watched, webhook):
    subscribe(watched, webhook.url)
    watched.add(*runs_of(STEP))
    watched.set(public=True)
    drain(watched)
    (told,) = webhook.received
    assert told["title"] == f"acme/engine: alert 1, regression at {sha(20)[:8]}"
    assert "10% slower" in told["message"]
    watched.add(*runs_of(noisy([100] * 10), start=30))
    drain(watched)
    assert [each["title"].split(", ")[1].split()[0] for each in webhook.received[1:]] == [
        "fixed",
        "improvement",
    ]


def test_an_imported_history_is_one_message(watched, webhook):
    subscribe(watched, webhook.url)
    watched.add(*runs_of(noisy([100 + 10 * (n // 12) for n in range(72)])))
    drain(watched)
    assert [each["title"] for each in webhook.received] == ["acme/engine: 5 alerts"]


def test_a_testbed_that_is_catching_up_is_one_alert_and_untold_until_it_stalls(watched, webhook):
    subscribe(watched, webhook.url)
    watched.add(*runs_of([100] * 40))
    for start in (0, 10, 20):
        watched.add(*runs_of([1] * 10, start=start, testbed="B200"))
    assert (len(watched.alerts(withdrawn=True)), drain(watched).sent) == (1, 0)
    analyse(watched.database, PROJECT, datetime.now(UTC) + timedelta(hours=2))
    drain(watched)
    assert [each["title"] for each in webhook.received] == [
        f"acme/engine: alert 1, no data from {sha(30)[:8]}"
    ]


def test_a_target_that_never_answers_is_given_no_more_than_its_time(watched, monkeypatch):
    monkeypatch.setattr("perfwatch.tracking.delivery.SEND_SECONDS", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        watched.call(targets.test_target, subscribe(watched, f"json://127.0.0.1:{mute.getsockname()[1]}").id)
        assert "did not finish" in drain(watched).last_error


def test_a_refused_message_waits_and_is_sent_later(watched, webhook):
    subscribe(watched, webhook.url)
    webhook.status = 503
    watched.add(*runs_of(STEP))
    target = drain(watched)
    assert (target.sent, target.waiting) == (0, 1)
    assert "503" in target.last_error
    assert "secret" not in target.model_dump_json()
    webhook.status = 200
    assert drain(watched).sent == 0
    target = drain(watched, timedelta(minutes=1))
    assert (target.sent, target.waiting, target.last_error, len(webhook.received)) == (1, 0, None, 1)


def test_it_is_given_up_in_the_end(watched, webhook):
    watched.call(targets.test_target, subscribe(watched, webhook.url).id)
    webhook.status = 500
    given_up = [drain(watched, timedelta(hours=2 * attempt)).given_up for attempt in range(MOST_ATTEMPTS)]
    assert given_up == [0] * (MOST_ATTEMPTS - 1) + [1]


def test_a_sender_that_dies_loses_nothing(watched, webhook):
    watched.call(targets.test_target, subscribe(watched, webhook.url).id)
    now = datetime.now(UTC)
    with watched.database.writing() as connection:
        assert outbox.claim(connection, now, now + LEASE)
    assert (drain(watched).sent, drain(watched, LEASE).sent) == (0, 1)


def test_several_senders_share_no_message(watched, webhook):
    target = subscribe(watched, webhook.url)
    for _ in range(12):
        watched.call(targets.test_target, target.id)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: drain(watched), range(4)))
    assert len(webhook.received) == 12


def test_no_name_pings_anyone_in_slack(watched, webhook, monkeypatch):
    slack = f"http://127.0.0.1:{webhook.server_port}"
    monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", slack)
    subscribe(watched, "slack://T1/B2/secret")
    name = "<!channel> <@U123> <http://a|b> @here"
    watched.add(*(run_at(n, [reading(value, name)]) for n, value in enumerate(STEP)))
    assert drain(watched).sent == 1
    (text,) = [part["text"] for part in webhook.received[0]["attachments"]]
    assert "channel" in text
    assert "<" not in text
    assert "@here" not in text


def test_mail_keeps_a_name_as_text(watched):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    mailbox = Mailbox()
    smtp = Controller(mailbox, "127.0.0.1", port)
    smtp.start()
    try:
        subscribe(watched, f"mailto://127.0.0.1:{port}?from=perfwatch@example.com&to=team@example.com")
        watched.add(*(run_at(n, [reading(value, "<b>gemm</b>")]) for n, value in enumerate(STEP)))
        assert drain(watched).sent == 1
    finally:
        smtp.stop()
    assert "alert 1, regression" in mailbox[0]["Subject"]
    assert mailbox[0].get_content_type() == "text/plain"
    assert "<b>gemm</b>" in mailbox[0].get_content()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "Apprise URL"),
        ("syslog://", "Apprise URL"),
        ("json://[", "Apprise URL|complete"),
        ("slack://only", "complete"),
        ("slack://T1/B2/c3?Template=a.json", "template"),
        ("json://127.0.0.1?rto=9999", "rto"),
        ("json://127.0.0.1/a, syslog://", "one URL"),
    ],
)
def test_a_target_that_is_no_chat_mail_or_webhook_is_refused(url, cause):
    with pytest.raises(InvalidError, match=cause):
        check_target(url)
