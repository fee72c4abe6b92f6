from functools import reduce
from operator import xor

import pytest

from herdstream.models.flag_reasons import Flag
from herdstream.records.errors import InputError
from herdstream.records.reading import nmea_source
from support.reading import read, save

PLACE = "2430.0000,S,03115.0000,E"


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"


def rmc(clock, day="200526", status="A", place=PLACE, talker="GP"):
    return sentence(f"{talker}RMC,{clock},{status},{place},0.1,90.0,{day},,,A")


def gga(clock, quality=1, talker="GP"):
    return sentence(f"{talker}GGA,{clock},{PLACE},{quality},08,1.2,300.0,M,20.0,M,,")


def read_log(folder, *sentences):
    tables, notes = read(save(folder, "".join(sentences), "log.txt"))
    return tables["fixes"], notes


def written(fixes):
    return [f"{moment:%y%m%d %H%M%S}" for moment in fixes["time"]]


@pytest.mark.parametrize("talker", ["GP", "GN", "GL"])
@pytest.mark.parametrize("block_sentences", [1, 100])
def test_the_sentences_of_an_instant_make_one_fix(tmp_path, monkeypatch, talker, block_sentences):
    monkeypatch.setattr(nmea_source, "BLOCK_SENTENCES", block_sentences)
    others = sentence(f"{talker}GSV,1,1,00") + sentence("PMTK001,314,3")
    fixes, notes = read_log(
        tmp_path, gga("130405.25", talker=talker), others, rmc("130405.250", talker=talker)
    )
    assert (fixes["lon"], fixes["lat"], fixes["hdop"]) == ([31.25], [-24.5], [1.2])
    assert fixes["time"][0].isoformat() == "2026-05-20T13:04:05.250000+00:00"
    assert "skipped" not in notes


@pytest.mark.parametrize(
    "sentences",
    [
        [rmc("235959", "311226"), gga("000001")],
        [gga("235959"), rmc("000001", "010127")],
        [sentence("GPZDA,235958,31,12,2026,00,00"), gga("235959"), gga("000001")],
    ],
)
def test_a_sentence_with_no_date_takes_the_right_one_across_midnight(tmp_path, sentences):
    assert written(read_log(tmp_path, *sentences)[0]) == ["261231 235959", "270101 000001"]


def test_a_void_fix_is_doubted_and_lends_its_date_to_no_other(tmp_path):
    fixes, _ = read_log(
        tmp_path, rmc("000009", "060180", "V", ",,,"), gga("130404"), gga("130405", 0), rmc("130406")
    )
    assert fixes["doubt"] == [Flag.MARKED_INVALID, None, Flag.MARKED_INVALID, None]
    assert written(fixes)[:2] == ["800106 000009", "260520 130404"]


@pytest.mark.parametrize(
    ("damaged", "reason"),
    [
        (rmc("130406").replace("2430", "2431"), "checksum"),
        (rmc("130406")[:36] + "\n", "cut short"),
        (rmc("130406", place="2430.0,,03115.0,E"), "hemisphere"),
        (rmc("130406", place="2470.0,S,03115.0,E"), "minutes"),
        (rmc("130406", place=",,03115.0,E"), "minutes"),
        (rmc("250406"), "no usable time"),
        (rmc("130406", "300226"), "date is impossible"),
        (sentence("GPZDA,130406,20,05,0001,00,00"), "date is impossible"),
    ],
)
def test_a_damaged_sentence_is_skipped_and_named(tmp_path, damaged, reason):
    fixes, notes = read_log(tmp_path, rmc("130405"), damaged, gga("130407"))
    assert written(fixes) == ["260520 130405", "260520 130407"]
    assert "skipped: 1 (line 2: " in notes
    assert reason in notes


def test_a_log_with_no_date_is_refused(tmp_path):
    with pytest.raises(InputError, match="RMC or ZDA"):
        read_log(tmp_path, gga("130405"))
