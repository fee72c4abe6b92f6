"""A Mosquitto broker on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from paho.mqtt import publish

from support.kafka_broker import free_port
from support.service import eventually


def require_mosquitto():
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the MQTT tests need mosquitto")
    return program


class Mosquitto:
    def __init__(self, folder, settings):
        self._program = require_mosquitto()
        self.port = free_port()
        self._log, self._settings = folder / "mosquitto.log", folder / "mosquitto.conf"
        # Started by root, it would otherwise become a user who cannot read the folder.
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", *settings]
        self._settings.write_text("\n".join(lines) + "\n")

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen([self._program, "-c", self._settings], stdout=log, stderr=log)
        eventually(self._is_listening)

    def _is_listening(self):
        assert self._process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def publish(self, topic, *bodies, retain=False, **options):
        """Returns when the broker has them all."""
        messages = [(topic, body, 1, retain) for body in bodies]
        publish.multiple(messages, hostname="127.0.0.1", port=self.port, **options)

    def stop(self):
        self._process.terminate()
        self._process.wait()


@contextmanager
def mosquitto(folder, settings=("allow_anonymous true",)):
    broker = Mosquitto(folder, settings)
    try:
        broker.start()
        yield broker
    finally:
        broker.stop()
