import pytest

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.storage.labels import add_label, read_labels, remove_label
from herdstream.records.storage.store import Store

NOON_US = 1_750_000_000_000_000


def test_labels_outlive_the_process_in_their_order_until_removed(tmp_path):
    first = add_label(Store(tmp_path), "cow 1", NOON_US, NOON_US + 60_000_000, " lying  down ")
    second = add_label(Store(tmp_path), "../cow", NOON_US - 9_000_000, NOON_US, "pâture")
    store = Store(tmp_path)
    assert [(each.id, each.activity) for each in read_labels(store)] == [
        (first, "lying down"),
        (second, "pâture"),
    ]
    assert [remove_label(store, each) for each in (first, first, "../store")] == [True, False, False]
    assert [each.animal_id for each in read_labels(Store(tmp_path, create=False))] == ["../cow"]


@pytest.mark.parametrize(
    ("animal", "start_us", "seconds", "activity", "cause"),
    [
        ("", NOON_US, 60, "grazing", "animal_id"),
        ("cow", NOON_US, 60, " ", "activity"),
        ("cow", NOON_US, -60, "grazing", "after its start"),
        ("cow", NOON_US, 90_000, "grazing", "24 hours"),
        ("cow", 2**70, 60, "grazing", "2200"),
    ],
)
def test_a_label_that_cannot_be_meant_is_refused(tmp_path, animal, start_us, seconds, activity, cause):
    with pytest.raises(InputError, match=cause):
        add_label(Store(tmp_path), animal, start_us, start_us + seconds * 1_000_000, activity)


def test_a_label_from_a_newer_release_says_so(tmp_path):
    store = Store(tmp_path)
    store.blobs.create("labels/new.json", b'{"format": 99}')
    with pytest.raises(HerdstreamError, match="newer release"):
        read_labels(store)
