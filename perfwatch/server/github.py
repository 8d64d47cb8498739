"""The two routes that GitHub's own signatures admit to: webhooks, and a workflow's sign-in."""

from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, Header, HTTPException, Request
from pydantic import BaseModel

from perfwatch.github.client import GitHubError
from perfwatch.github.events import LARGEST_PAYLOAD, SUBSCRIBED, Event, is_signed
from perfwatch.github.oidc import RefusedTokenError, Verifier, issuer_for
from perfwatch.model.github import Session, SignIn
from perfwatch.server.access import Store, Who
from perfwatch.server.bodies import BODY_REFUSALS, documented, parse, read_bytes
from perfwatch.server.problems import problems
from perfwatch.settings import Settings
from perfwatch.tracking.operations.operation import LARGEST_EDIT
from perfwatch.tracking.pulls.signing_in import sign_in
from perfwatch.tracking.pulls.sweeping import receive

Label = Annotated[str, Header(pattern=r"^[!-~]{1,100}$")]

router = APIRouter(prefix="/api/v1", responses=problems(401, 403, 422, 429, 503, *BODY_REFUSALS))


class Delivered(BaseModel):
    outcome: str


def verifier_for(settings: Settings) -> Verifier | None:
    issuer = settings.github_oidc_issuer or issuer_for(settings.github_api_url)
    return Verifier(issuer, settings.public_url) if settings.public_url else None


async def _signed_body(request: Request) -> bytes:
    secret = request.app.state.settings.github_webhook_secret
    if secret is None:
        raise HTTPException(403, "the service takes no webhooks: PERFWATCH_GITHUB_WEBHOOK_SECRET is not set")
    signature = request.headers.get("x-hub-signature-256")
    body = await read_bytes(request, LARGEST_PAYLOAD) if signature else b""
    if not (signature and is_signed(body, signature, secret.get_secret_value())):
        raise HTTPException(401, "X-Hub-Signature-256 does not match the body and the webhook's secret")
    return body


@router.post("/github/webhooks", status_code=202, include_in_schema=False)
def receive_webhook(
    body: Annotated[bytes, Depends(_signed_body)],
    database: Store,
    x_github_event: Label,
    x_github_delivery: Label,
) -> Delivered:
    if x_github_event not in SUBSCRIBED:
        return Delivered(outcome="ignored: perfwatch has no use for this event")
    if body.startswith(b"payload="):  # a repository's webhook is sent as a form, unless someone changes that
        body = parse_qs(body.decode("latin-1"), keep_blank_values=True)["payload"][0].encode()
    event = parse(Event, body)
    with database.writing() as connection:
        outcome = receive(connection, x_github_delivery, x_github_event, event, datetime.now(UTC))
    return Delivered(outcome=outcome)


async def _read_sign_in(request: Request, _: Who) -> SignIn:
    return parse(SignIn, await read_bytes(request, LARGEST_EDIT))


@router.post("/sign-ins", status_code=201, openapi_extra=documented(SignIn) | {"security": [{}]})
def sign_workflow_in(
    request: Request, body: Annotated[SignIn, Depends(_read_sign_in)], database: Store
) -> Session:
    """Trade a GitHub Actions OIDC token, whose audience is the service's public URL, for a token."""
    verifier: Verifier | None = request.app.state.verifier
    if verifier is None:
        raise HTTPException(403, "signing in by OIDC is off, since PERFWATCH_PUBLIC_URL is not set")
    try:
        claims = verifier.claims_of(body.token)
    except RefusedTokenError as error:
        raise HTTPException(401, str(error)) from None
    except GitHubError as error:
        raise HTTPException(503, str(error)) from None
    with database.writing() as connection:
        return sign_in(connection, claims, datetime.now(UTC))
