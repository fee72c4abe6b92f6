"""What `send` puts on the wire."""

import numpy as np
import pytest

import herdstream
from herdstream.records import arrays, messages
from support.mock_http import Reply, mock_server
from support.tables import shaking, wandering


def test_frames_are_full_and_no_row_comes_after_a_clock_that_has_passed_it(monkeypatch):
    monkeypatch.setattr("herdstream.records.storage.merging.SLICE_ROWS", 60_000)
    bodies = []
    tables = [shaking("a0", np.arange(200_000) / 100), wandering(3, np.arange(2000))]
    with mock_server(lambda request: bodies.append(request.body) or Reply('{"stored": true}')) as url:
        assert herdstream.send(tables, url, token="token") == 206_000
    frames = [messages.decode(body) for body in bodies if body]
    clock_us, rows = 0, 0
    for frame in frames:
        for table in messages.unpack(frame).values():
            assert arrays.times_us(table).min() >= clock_us
            rows += len(table)
        clock_us = max(clock_us, frame.played_until_us)
    assert (rows, frames[-1].last) == (206_000, True)
    assert messages.MAX_FRAME_BYTES * 0.8 < max(map(len, bodies)) <= messages.MAX_FRAME_BYTES
    assert 1 < sum(frame.played_until_us != messages.STILL_PLAYING_US for frame in frames) <= 4 < len(frames)


def test_another_web_server_is_named_as_such():
    with (
        mock_server(lambda _: Reply("<html>Welcome")) as url,
        pytest.raises(herdstream.HerdstreamError, match="is no herdstream service"),
    ):
        herdstream.send(wandering(1, np.arange(5)), url, token="token")
