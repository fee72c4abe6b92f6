import os

import pytest
from hypothesis import settings

from support.kafka_broker import BrokerMissing, kafka_broker

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    try:
        with kafka_broker(tmp_path_factory.mktemp("kafka")) as address:
            yield address
    except BrokerMissing as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


@pytest.fixture(params=["embedded", "kafka"])
def any_broker(request):
    """Each way of running the service: None, and then a broker's address."""
    return request.getfixturevalue("broker") if request.param == "kafka" else None
