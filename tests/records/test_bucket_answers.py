"""Answers that Amazon documents and the tests' own S3 server never gives."""

import time
from contextlib import ExitStack

import pytest

from herdstream.records.storage import bucket
from herdstream.records.storage.store import Store
from support.mock_http import Reply, mock_server

STORED = Reply(headers=(("ETag", '"1"'), ("Last-Modified", "Fri, 01 May 2026 08:00:00 GMT")))


def refusal(status, code):
    return Reply(f"<Error><Code>{code}</Code></Error>", status)


@pytest.fixture
def answering(monkeypatch):
    """Makes a bucket whose server answers as a function says."""
    with ExitStack() as servers:

        def start(answer):
            monkeypatch.setenv("AWS_ENDPOINT_URL", servers.enter_context(mock_server(answer)))
            monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
                monkeypatch.setenv(name, "test")
            return bucket.Bucket("s3://herds/farm")

        yield start


def test_a_write_that_met_a_rival_which_failed_is_made_again(answering):
    puts = [refusal(409, "ConditionalRequestConflict"), STORED]
    answering(lambda request: puts.pop(0) if request.body else Reply(status=404)).create("commit", b"ours")
    assert puts == []


def test_a_write_that_met_a_rival_which_won_has_lost(answering):
    blobs = answering(lambda request: refusal(409, "ConditionalRequestConflict") if request.body else STORED)
    with pytest.raises(FileExistsError):
        blobs.create("commit", b"ours")


def test_a_missing_bucket_is_named_and_not_taken_for_a_missing_file(answering):
    blobs = answering(lambda _: refusal(404, "NoSuchBucket"))
    for attempt in (lambda: Store("s3://herds/farm"), lambda: blobs.read("commit")):
        with pytest.raises(OSError, match=r"^s3://herds/farm: there is no such bucket") as raised:
            attempt()
        assert not isinstance(raised.value, FileNotFoundError)


def test_a_large_upload_may_take_longer_than_a_silent_server_is_given(answering, monkeypatch):
    monkeypatch.setattr(bucket, "SILENCE_S", 0.05)
    blobs = answering(lambda _: time.sleep(0.3) or STORED)
    blobs.replace("checkpoint", bytes(6 * 2**20))
    with pytest.raises(OSError, match="s3://herds/farm"):
        blobs.read("checkpoint")


def test_a_listing_is_followed_to_its_last_page_also_past_an_empty_one(answering):
    def page(request):
        number = int(request.query.get("continuation-token", 0))
        entry = f"<Key>farm/summaries/{number}</Key><Size>1</Size><LastModified>2026-05-01T08:00:00Z</LastModified>"
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}</NextContinuationToken>"
        contents = f"<Contents>{entry}</Contents>" * (number != 1)
        return Reply(f"<ListBucketResult>{contents}{more * (number < 2)}</ListBucketResult>")

    assert answering(page).modified_s("summaries") == {"summaries/0": 1777622400, "summaries/2": 1777622400}
