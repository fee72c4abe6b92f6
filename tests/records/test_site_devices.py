import re

import pytest

from herdstream.records.errors import InputError
from herdstream.records.site.devices import DeviceIndex, DeviceProfile, Mqtt
from herdstream.records.site.settings import load_site
from support.reading import save


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('devices.default.codec = "zip"', "devices.default.codec"),
        ('devices.default.fields.height = "h"', "devices.default: fields.height: unknown key"),
        ('devices.default.fields.lat = "gps..lat"', "devices.default: fields.lat: 'gps..lat' is no path"),
        ('devices.default.fields.lat = { path = "a", unit = "m" }', "fields.lat.unit: 'm' is no unit"),
        ('devices.default.fields.lat = { path = "a", scale = 0 }', "fields.lat: scale"),
        ('devices.default.fields.lat = { path = "a", scale = "big" }', "fields.lat.scale: Expected `float`"),
        ("mqtt.port = 70000", "mqtt.port"),
        ('mqtt.topics = ["a/#/b"]', "mqtt: topics: 'a/#/b' is no topic filter"),
        ('mqtt.password_env = "PASSWORD"', "mqtt: password_env: a password needs a username"),
        ('mqtt.ca_file = "ca.pem"', "mqtt: ca_file: it needs tls"),
        ('mqtt.host = "mqtt://me:s3.cret@broker"', "mqtt: host"),
        ('mqtt = { username = "me", password_env = "s3.cret" }', "mqtt: password_env"),
        ('mqtt = { username = "me", password = "s3.cret" }', "unknown field `password`"),
    ],
)
def test_a_mistake_is_reported_with_its_key_and_no_secret(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        load_site(save(tmp_path, text, "site.toml"))
    assert "s3.cret" not in str(raised.value)


def test_each_section_needs_devices_of_its_own():
    twice = {"a": DeviceProfile(euis=("00AB12CD34EF5601",)), "b": DeviceProfile(euis=("00ab12cd34ef5601",))}
    with pytest.raises(InputError, match=r"devices\.b\.euis: '00AB12CD34EF5601' is also in devices\.a"):
        DeviceIndex(twice)
    with pytest.raises(InputError, match=r"devices\.a: it matches no device"):
        DeviceIndex({"a": DeviceProfile()})


def test_the_port_follows_tls_unless_it_is_given():
    assert [mqtt.chosen_port for mqtt in (Mqtt(), Mqtt(tls=True), Mqtt(port=7, tls=True))] == [1883, 8883, 7]
