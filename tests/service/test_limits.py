"""The limits on requests, with no service behind them."""

import asyncio
import gzip

import pytest
from fastapi import HTTPException, Request

from herdstream.records.errors import InputError
from herdstream.streams.web import limits
from herdstream.streams.web.limits import RATE_VARIABLE, SMALL_BODY_BYTES, Admission, RateLimit

MIB = 2**20


def request(*chunks, headers=(), then=None):
    """Its body is the chunks. With `then`, a function that gives the next event, there is more to come."""
    events = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]

    async def receive():
        return events.pop(0) if events else await then() if then else {"type": "http.request"}

    encoded = [(name.encode(), str(value).encode()) for name, value in dict(headers).items()]
    return Request({"type": "http", "headers": encoded}, receive)


async def outcome(admission, sent, max_bytes=64 * MIB):
    """The size of the body as it was taken, or the refusal's status and Retry-After."""
    try:
        return await admission.handle(sent, max_bytes, len)
    except HTTPException as refusal:
        return refusal.status_code, (refusal.headers or {}).get("Retry-After")


def test_the_allowance_refills_at_the_rate_up_to_ten_seconds_worth():
    rate = RateLimit(requests_per_s=2)
    assert [rate.wait_s(0) for _ in range(21)] == [0] * 20 + [0.5]
    assert [rate.wait_s(0.25), rate.wait_s(0.5), rate.wait_s(0.5)] == [0.25, 0, 0.5]
    assert [rate.wait_s(1000) for _ in range(21)] == [0] * 20 + [0.5]


def test_a_request_over_the_rate_is_told_when_to_come_back(monkeypatch):
    monkeypatch.setenv(RATE_VARIABLE, "0.001")
    admission = Admission()
    assert asyncio.run(outcome(admission, request(b"[]"))) == 2
    status, retry_after = asyncio.run(outcome(admission, request(b"[]")))
    assert status == 429
    assert 500 < int(retry_after) <= 1000
    monkeypatch.setenv(RATE_VARIABLE, "many")
    with pytest.raises(InputError, match=RATE_VARIABLE):
        Admission()


@pytest.mark.parametrize("limit", [100, 2 * SMALL_BODY_BYTES])
@pytest.mark.parametrize("packed", [False, True])
def test_the_size_limit_holds_for_a_body_of_no_stated_length_and_unpacked(limit, packed):
    def send(size):
        halves = [bytes(size // 2), bytes(size - size // 2)]
        sent = (
            request(*map(gzip.compress, halves), headers={"content-encoding": "gzip"})
            if packed
            else request(*halves)
        )
        return asyncio.run(outcome(Admission(), sent, limit))

    assert (send(limit), send(limit + 1)) == (limit, (413, None))


def test_large_bodies_share_a_bounded_room_and_leave_small_ones_theirs():
    async def scenario():
        admission, hang_up = Admission(), asyncio.Event()
        large = {"content-length": 64 * MIB}

        async def disconnect():
            await hang_up.wait()
            return {"type": "http.disconnect"}

        stalled = [
            asyncio.create_task(outcome(admission, request(headers=large, then=disconnect))) for _ in range(2)
        ]
        await asyncio.sleep(0)
        assert await outcome(admission, request(headers=large)) == (429, "1")
        assert await outcome(admission, request(bytes(MIB), bytes(MIB))) == (429, "1")
        assert await outcome(admission, request(b"[]")) == 2
        hang_up.set()
        assert await asyncio.gather(*stalled) == [(408, None)] * 2
        assert await outcome(admission, request(bytes(MIB), bytes(MIB))) == 2 * MIB

    asyncio.run(scenario())


def test_a_body_that_stops_arriving_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SILENCE_S", 0.01)
    assert asyncio.run(outcome(Admission(), request(b"[", then=asyncio.Event().wait))) == (408, None)
