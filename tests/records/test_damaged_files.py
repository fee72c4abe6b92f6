"""Whatever is done to a file, it gives sound tables or an InputError."""

import gzip
import io
import re
import zipfile
from contextlib import suppress
from functools import reduce
from operator import xor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdstream.records.errors import InputError
from support.reading import read, save

T = "2026-05-20 13:04:05"
PLAIN = (
    f"animal_id,time,lon,lat,acc_x_g,acc_y_g,battery,note\na,{T},1.5,2,0,1,3.6,x\nb,{T},1,2,0,1,,\n".encode()
)


def zipped(content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


SOUND = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN, mtime=0),
    "zip": zipped(PLAIN),
    "nmea": b"$GPGGA,235959.5,2430.0,S,03115.0,E,1,08,1.2,300.0,M,20.0,M,,*00\n"
    b"$GNRMC,235959.5,A,2430.0,S,03115.0,E,0.1,90.0,200526,,,A*00\n"
    b"$GPZDA,000001,21,05,2026,00,00*00\n$GPGLL,2430.0,S,03115.0,E,000002,A*00\n",
    "bursts": (
        "timestamp,visible,location-long,location-lat,tag-local-identifier,eobs:acceleration-axes,"
        "eobs:acceleration-sampling-frequency-per-axis,eobs:accelerations-raw\n"
        f"{T},true,,,161,XYZ,10.54,1 2 3 4 5 6\n{T},false,1,2,161,,,\n{T},true,,,5000,XY,5,1 2\n"
    ).encode(),
    "reference": f"tag-id,animal-id,deploy-on-date,deploy-off-date\n1,a,{T},\n2,b,20/05/2006,{T}\n".encode(),
    "ecotone": b"Logger ID;Year;Month;Day;Hour;Minute;Second;Latitude;Longitude\nA;2006;5;20;13;4;5;2;3\n",
    "lotek": b"Product ID: 7\n\nGMT Time,Latitude,Longitude\n43374.292,1,2\n04.05.2026 8:01,1,2\n",
    "technosmart": b"20-05-2026,13:04:05\t-24.5\t31.25\t0\t0\t4\t1.2\t90\n" * 2,
    "utf-16": f"Date, Time, Latitude, Longitude, EHPE\n2026/05/20, {T[11:]}, 1, 2, 3\n".encode("utf-16-le"),
    "xml": (
        '<?xml version="1.0" encoding="utf-8"?><a><Table><AtsSerialNum>1</AtsSerialNum><Latitude>1</Latitude>'
        f"<Longitude>2</Longitude><DateYearAndJulian>{T}</DateYearAndJulian></Table></a>"
    ).encode(),
    "json": f'[{{"idCollar":1,"acquisitionTime":"{T}","latitude":1,"longitude":2}},{{"idCollar":2}}]'.encode(),
}
PIECES = [b"", b"9" * 25, b"1e999", b"NaN", b"\r\n", "²".encode(), "\u2003".encode(), "\ufeff".encode()]
PIECES += [bytes([code]) for code in b',;\t\n" -.*$<0\0\x0b\xff']
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)),
    max_size=4,
)


def damage(content, edits):
    """NMEA checksums are made right afterwards, so that the damage reaches the fields."""
    for at, length, piece in edits:
        at %= len(content) + 1
        content = content[:at] + piece + content[at + length :]
    return re.sub(rb"\$([^*\n]+)\*00", lambda found: b"$%s*%02X" % (found[1], reduce(xor, found[1])), content)


# Sockets that other tests left can be collected while this one runs.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("kind", SOUND)
@settings(max_examples=60)
@given(edits=EDITS)
def test_damage_is_never_a_crash(tmp_path_factory, kind, edits):
    with suppress(InputError):
        read(save(tmp_path_factory.getbasetemp(), damage(SOUND[kind], edits)))
