import pytest

from support.incidents import SECRET, Farm, Receiver, webhook
from support.mock_http import mock_server


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    answers = Receiver()
    with mock_server(answers) as answers.url:
        yield answers


@pytest.fixture
def farm(tmp_path, receiver):
    return Farm(tmp_path, webhook(receiver.url))
