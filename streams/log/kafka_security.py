"""How Kafka's clients and the broker prove who they are: TLS and SASL, set by HERDSTREAM_KAFKA_* variables."""

import asyncio
import contextlib
import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from herdstream.records.errors import HerdstreamError, InputError
from herdstream.streams.credentials import check_no_login, read_secret
from herdstream.streams.tls import client_context

PREFIX = "HERDSTREAM_KAFKA_"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
HANDSHAKE_TIMEOUT_S = 5
_CLOSING_WAIT_S = 0.2
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class _Security:
    tls: ssl.SSLContext | None
    mechanism: str
    username: str | None
    password: str | None = field(repr=False)


def _setting(name: str) -> str | None:
    return os.environ.get(PREFIX + name) or None


def _security() -> _Security:
    username, password = _setting("USERNAME"), read_secret(f"{PREFIX}PASSWORD")
    mechanism = (_setting("SASL_MECHANISM") or MECHANISMS[0]).upper()
    if mechanism not in MECHANISMS:
        raise InputError(f"{PREFIX}SASL_MECHANISM: use one of {', '.join(MECHANISMS)}")
    if (username or password or _setting("SASL_MECHANISM")) and not (username and password):
        raise InputError(f"SASL needs both {PREFIX}USERNAME and {PREFIX}PASSWORD")
    files = {PREFIX + name: _setting(name) for name in ("CA_FILE", "CERT_FILE", "KEY_FILE")}
    # Even a broker on this machine may send its clients on to another host, so a password implies TLS.
    switch = _setting("TLS") or str(bool(password) or any(files.values()))
    if switch.lower() not in _SWITCHES:
        raise InputError(f"{PREFIX}TLS: use true or false")
    uses_tls = _SWITCHES[switch.lower()]
    if not uses_tls and any(files.values()):
        raise InputError(f"{PREFIX}TLS is false, and yet a certificate is named")
    return _Security(client_context(*files.items()) if uses_tls else None, mechanism, username, password)


def _addresses(broker: str) -> list[str]:
    return [address.strip() for address in broker.split(",")]


def check_broker(broker: str) -> None:
    """Fail now, and with the cause, on what the clients would only report as a timeout."""
    check_no_login(broker, "the broker's address", f"set {PREFIX}USERNAME and {PREFIX}PASSWORD")
    settings = _connection_settings()
    if settings["security_protocol"] != "PLAINTEXT":
        # The caller's thread may have an event loop of its own, as in a notebook.
        with ThreadPoolExecutor(1) as thread:
            refusals = list(
                thread.map(lambda each: asyncio.run(_refusal(each, settings)), _addresses(broker))
            )
        if all(refusals):
            raise HerdstreamError(refusals[0])


async def _refusal(address: str, settings: dict[str, Any]) -> str | None:
    """By Faust's client, which says why a connection failed."""
    from aiokafka.conn import AIOKafkaConnection
    from aiokafka.errors import BrokerResponseError, KafkaError

    host, _, port = address.rpartition(":")
    # The clients wait for a broker that is not up yet, and report an address that is none.
    with contextlib.suppress(OSError, KafkaError, ValueError, OverflowError):
        connection = AIOKafkaConnection(host.strip("[]"), int(port), **settings)
        try:
            await asyncio.wait_for(connection.connect(), HANDSHAKE_TIMEOUT_S)
        except ssl.SSLCertVerificationError as error:
            return f"the certificate of the Kafka broker at {address} is not trusted: {error.verify_message}"
        except (ssl.SSLError, ConnectionResetError) as error:
            return (
                f"the Kafka broker at {address} refused TLS: {error!r}. If it has none, set {PREFIX}TLS=false"
            )
        except BrokerResponseError as error:
            return f"the Kafka broker at {address} refused the login: {error}"
        finally:
            # The future is never done if the connection was never made.
            await asyncio.wait([connection.close()], timeout=_CLOSING_WAIT_S)
    return None


def client_settings(broker: str) -> dict[str, Any]:
    """For each of kafka-python's clients. By itself it would wait up to 30 s to try a broker again."""
    return _connection_settings() | {
        "bootstrap_servers": _addresses(broker),
        "reconnect_backoff_max_ms": 2000,
    }


def _connection_settings() -> dict[str, Any]:
    security = _security()
    protocol = "SSL" if security.tls else "PLAINTEXT"
    settings = {"security_protocol": protocol, "ssl_context": security.tls}
    if not security.username:
        return settings
    return settings | {
        "security_protocol": f"SASL_{protocol}",
        "sasl_mechanism": security.mechanism,
        "sasl_plain_username": security.username,
        "sasl_plain_password": security.password,
    }


def faust_settings(broker: str) -> dict[str, Any]:
    from faust.auth import SASLCredentials

    security = _security()
    credentials = security.tls
    if security.username:
        credentials = SASLCredentials(
            username=security.username,
            password=security.password,
            ssl_context=security.tls,
            mechanism=security.mechanism,
        )
    return {
        "broker": [f"kafka://{address}" for address in _addresses(broker)],
        "broker_credentials": credentials,
    }
