import pytest

from herdstream.records.errors import InputError
from herdstream.records.site import Site, load_site


def test_no_file_is_the_default_site():
    assert load_site(None) == Site()


def test_zone_and_herds_are_read_from_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "site.toml"
    text = 'timezone = "Africa/Nairobi"\n[herds.north]\nanimals = ["007", "b"]\n[herds.south]\n'
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    site = load_site(path)
    assert site.timezone == "Africa/Nairobi"
    assert site.herds_by_animal() == {"007": "north", "b": "north"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'timezon = "UTC"', "unknown field `timezon`"),
        (b'timezone = "Africa"', "timezone: 'Africa' is no known time zone"),
        (b'[herds.north]\nanimal = ["a"]', "herds.north: .*unknown field `animal`"),
        (b"[herds.north]\nanimals = [7]", r"herds.north: Expected `str`.*animals\[0\]"),
        (b'[herds.north]\nanimals = [""]', "herds.north.animals: '' is no id"),
        (
            b'[herds.a]\nanimals = ["x"]\n[herds.b]\nanimals = ["x"]',
            "herds.b.animals: 'x' is also in herds.a",
        ),
        (b"\ntimezone = UTC", "line 2"),
        (b"\xff\xfe", "not UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, content, message):
    path = tmp_path / "site.toml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"site.toml: .*{message}"):
        load_site(path)
