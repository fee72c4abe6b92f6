"""Rows and uplinks from the MQTT broker that the site file names."""

import time
from contextlib import closing, suppress

from paho.mqtt.client import MQTTv5, MQTTv311

from herdstream.records.site.devices import Mqtt
from herdstream.streams.intake.feed_thread import BATCH_BYTES, BATCH_MESSAGES, POLL_S, Feed, take_messages
from herdstream.streams.intake.ingest import Ingest
from herdstream.streams.intake.mqtt_connection import ConnectionLost, MqttConnection

# A batch ends at the first such pause between messages, or at this age.
_PAUSE_S = 0.002
_BATCH_S = 0.2


class MqttFeed(Feed):
    def __init__(self, ingest: Ingest) -> None:
        super().__init__("MQTT input", ingest)

    def follow(self) -> None:
        site = self.ingest.options.site
        if site.mqtt is None:
            self.closing.wait(POLL_S)
            return
        # Version 5 lets a broker send whole batches ahead. The Things Stack speaks only 3.1.1.
        for protocol in (MQTTv5, MQTTv311):
            with closing(MqttConnection(site.mqtt, site.folder, self.ingest.store, protocol)) as connection:
                connection.open()
                try:
                    self._follow_connection(connection, site.mqtt)
                    return
                except ConnectionLost:
                    if connection.admitted or protocol == MQTTv311:
                        raise

    def _follow_connection(self, connection: MqttConnection, settings: Mqtt) -> None:
        while not self.closing.is_set() and self.ingest.options.site.mqtt == settings:
            try:
                if connection.read(POLL_S):
                    self._fill_batch(connection)
            finally:
                # Also when the connection is lost, since a broker does not send QoS 0 again.
                self._store_held(connection)
            if connection.subscribed:
                self.recovered()

    def _fill_batch(self, connection: MqttConnection) -> None:
        end_s = time.monotonic() + _BATCH_S
        while _has_room(connection) and time.monotonic() < end_s and connection.read(_PAUSE_S):
            pass

    def _store_held(self, connection: MqttConnection) -> None:
        while connection.held:
            try:
                take_messages(self.ingest, connection.fresh_bodies())
            except Exception as error:
                if self.closing.is_set():
                    return
                self.wait_after(error)
                # Reading keeps the connection alive. With no room, what follows waits in the broker.
                with suppress(ConnectionLost):
                    self._fill_batch(connection)
            else:
                connection.acknowledge_held()


def _has_room(connection: MqttConnection) -> bool:
    return len(connection.held) < BATCH_MESSAGES and connection.held_bytes < BATCH_BYTES
