"""How Kafka's clients prove who they are."""

from typing import Any


def client_settings(broker: str) -> dict[str, Any]:
    """For each of kafka-python's clients."""
    return {"bootstrap_servers": broker.split(",")}


def faust_settings(broker: str) -> dict[str, Any]:
    return {"broker": [f"kafka://{address}" for address in broker.split(",")]}
