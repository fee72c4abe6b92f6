"""One HTTP request to a recipient."""

import ssl
import time
from functools import cache

import httpx

from herdstream.streams.remote import RemoteFailure

TIMEOUT_S = 20.0
MAX_REPLY_BYTES = 2**16


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def request(method: str, url: str, body: bytes, headers: dict[str, str]) -> bytes:
    """The start of the reply. A redirect is a failure, as it would take keys and positions somewhere else."""
    headers = headers | {"Content-Type": "application/json", "User-Agent": "herdstream"}
    headers["Accept-Encoding"] = "identity"
    deadline_s, reply = time.monotonic() + TIMEOUT_S, b""
    try:
        with httpx.stream(
            method, url, content=body, headers=headers, timeout=TIMEOUT_S, verify=_trust()
        ) as answer:
            if not answer.is_success:
                cause = httpx.codes.get_reason_phrase(answer.status_code)
                advice = "; redirects are not followed, so give the new address" * answer.is_redirect
                raise RemoteFailure(f"HTTP {answer.status_code} {cause}{advice}", answer)
            for chunk in answer.iter_raw():
                reply += chunk
                if len(reply) > MAX_REPLY_BYTES or time.monotonic() > deadline_s:
                    break
    except httpx.TimeoutException:
        raise RemoteFailure(f"there was no answer within {TIMEOUT_S:g} s") from None
    except httpx.ConnectError as error:
        raise RemoteFailure(f"cannot connect: {error}") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # Their own words may quote a header or the address.
        raise RemoteFailure(f"the request failed with {type(error).__name__}") from None
    return reply
