"""One connection to an MQTT broker, in a session that the broker keeps while we are away."""

import logging
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.records.reading.json_text import MAX_BODY_BYTES
from herdstream.records.site.devices import Mqtt
from herdstream.records.storage.files import write_whole
from herdstream.records.storage.store import Store
from herdstream.streams.credentials import read_secret
from herdstream.streams.intake.feed_thread import BATCH_MESSAGES
from herdstream.streams.tls import FileSetting, client_context

log = logging.getLogger(__name__)

KEEPALIVE_S = 30
SESSION_EXPIRY_S = 30 * 86_400
_MAX_HEADER_BYTES = 2**17


class ConnectionLost(HerdstreamError):
    pass


class _Subscriptions(msgspec.Struct):
    """What a session was last subscribed to. A broker cannot be asked."""

    session: str
    topics: tuple[str, ...]
    version: int = 1


class MqttConnection:
    """Use it from one thread. Messages gather in `held`, and the broker keeps each until it is acknowledged."""

    def __init__(self, settings: Mqtt, folder: Path, store: Store, protocol: MQTTProtocolVersion) -> None:
        self.held: list[paho.MQTTMessage] = []
        self.held_bytes = 0
        self.admitted = self.subscribed = False
        self.address = f"{settings.host}:{settings.chosen_port}"
        self._settings, self._folder, self._is_v5 = settings, folder, protocol == paho.MQTTv5
        self._refusal: str | None = None
        # Brokers need only take 23 letters and digits.
        client_id = settings.client_id or f"herdstream{store.id[:13]}"
        self._subscriptions = _Subscriptions(f"{client_id}@{self.address}", settings.topics)
        self._subscriptions_path = store.root / "mqtt.json"
        self._earlier_topics = self._recall_topics()
        self._client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._is_v5 else False,
            protocol=protocol,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = self._on_disconnect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.on_socket_open = _send_at_once

    def _recall_topics(self) -> tuple[str, ...]:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            earlier = msgspec.json.decode(self._subscriptions_path.read_bytes(), type=_Subscriptions)
            if earlier.session == self._subscriptions.session:
                return earlier.topics
        return ()

    def open(self) -> None:
        settings = self._settings
        if settings.username is not None:
            self._client.username_pw_set(settings.username, _password(settings))
        session: dict[str, Any] = {"clean_start": False, "properties": _session_properties()}
        if settings.tls:
            files = map(self._file_setting, ("ca_file", "cert_file", "key_file"))
            self._client.tls_set_context(client_context(*files))
        try:
            self._client.connect(
                settings.host, settings.chosen_port, KEEPALIVE_S, **session if self._is_v5 else {}
            )
        except (OSError, UnicodeError) as error:
            raise ConnectionLost(f"cannot connect to {self.address}: {error}") from None

    def _file_setting(self, key: str) -> FileSetting:
        name = getattr(self._settings, key)
        return f"mqtt.{key}", self._folder / name if name else None

    def _on_connect(
        self, _client: paho.Client, _data: Any, flags: paho.ConnectFlags, reason: ReasonCode, _more: Any
    ) -> None:
        if reason.is_failure:
            self._refusal = f"{self.address} refused the connection: {reason}"
            return
        self.admitted = True
        if self._earlier_topics and not flags.session_present:
            log.warning(
                "The MQTT broker at %s has kept no session, so what was published meanwhile is lost.",
                self.address,
            )
            # A retained message may be one of those.
            self._earlier_topics = ()
        if dropped := [topic for topic in self._earlier_topics if topic not in self._settings.topics]:
            self._client.unsubscribe(dropped)
        self._client.subscribe([(topic, 1) for topic in self._settings.topics])

    def _on_disconnect(
        self, _client: paho.Client, _data: Any, flags: paho.DisconnectFlags, reason: ReasonCode, _more: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._refusal = f"{self.address} ended the connection: {reason}"

    def _on_subscribe(
        self, _client: paho.Client, _data: Any, _id: int, reasons: list[ReasonCode], _more: Any
    ) -> None:
        answers = dict(zip(self._settings.topics, reasons, strict=False))
        refused = [topic for topic, reason in answers.items() if reason.is_failure]
        if len(refused) == len(answers):
            self._refusal = f"{self.address} refused every subscription: {', '.join(refused)}"
            return
        self.subscribed = True
        if self._earlier_topics != self._settings.topics:
            write_whole(self._subscriptions_path, msgspec.json.encode(self._subscriptions), replace=True)
        granted = [
            topic if reason.value else f"{topic} (at QoS 0, which can lose messages)"
            for topic, reason in answers.items()
            if not reason.is_failure
        ]
        log.info("Reading %s from the MQTT broker at %s.", ", ".join(granted), self.address)
        # The default topics are for several kinds of server, and each may refuse the others'.
        if refused and self._settings.topics != Mqtt().topics:
            log.warning(
                "The MQTT broker at %s refused a subscription to %s.", self.address, ", ".join(refused)
            )

    def _on_message(self, _client: paho.Client, _data: Any, message: paho.MQTTMessage) -> None:
        self.held.append(message)
        self.held_bytes += len(message.payload)

    def read(self, wait_s: float) -> bool:
        """Handle at most one packet, and keep the connection alive. Returns whether a message came."""
        before = len(self.held)
        if self._client.loop(wait_s) != MQTTErrorCode.MQTT_ERR_SUCCESS or self._refusal:
            raise ConnectionLost(self._refusal or f"the connection to {self.address} was lost")
        return len(self.held) > before

    def fresh_bodies(self) -> list[bytes]:
        return [bytes(message.payload) for message in self.held if not self._is_repeat(message)]

    def _is_repeat(self, message: paho.MQTTMessage) -> bool:
        """Each subscription brings the retained messages again, marked. When first published they are not."""
        return message.retain and any(
            paho.topic_matches_sub(each, message.topic) for each in self._earlier_topics
        )

    def acknowledge_held(self) -> None:
        for message in self.held:
            self._client.ack(message.mid, message.qos)
        self.held, self.held_bytes = [], 0

    def close(self) -> None:
        self._client.disconnect()


def _password(settings: Mqtt) -> str | None:
    if settings.password_env is None:
        return None
    # The name is not repeated, in case a password was written in its place.
    password = read_secret(settings.password_env, shown_as="the variable in mqtt.password_env")
    if password is None:
        raise InputError("mqtt.password_env: the environment variable that it names is not set")
    return password


def _session_properties() -> Properties:
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = SESSION_EXPIRY_S
    properties.ReceiveMaximum = 2 * BATCH_MESSAGES
    properties.MaximumPacketSize = MAX_BODY_BYTES + _MAX_HEADER_BYTES
    return properties


def _send_at_once(_client: paho.Client, _data: Any, connection: Any) -> None:
    """Otherwise a batch's last acknowledgements, and so the next batch, wait 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
