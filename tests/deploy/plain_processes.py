"""Runs a compose project's services without containers. Only host names, ports and paths are changed."""

import getpass
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from deploy.project import PATH, program

from support import kafka_broker
from support.service import eventually

# Containers have these to themselves.
PORTS = ("1883", "8000", "9090", "9092", "9093")


class PlainProcesses:
    def __init__(self, project, folder):
        self.services, self._secrets, self._folder = project["services"], project["secrets"], folder
        self.ports = {port: str(kafka_broker.free_port()) for port in PORTS}
        self._running = []

    def _paths(self, name):
        """What a service mounts, by where its container would see it."""
        service = self.services[name]
        paths = {each["target"]: self._secrets[each["source"]]["file"] for each in service.get("secrets", [])}
        made = {each.partition(":")[0]: f"{name}-tmpfs" for each in service.get("tmpfs", [])}
        for volume in service.get("volumes", []):
            made[volume["target"]] = volume["source"] if volume["type"] == "volume" else f"{name}-settings"
        return paths | {target: str(self._folder / source) for target, source in made.items()}

    def _translate(self, name, text):
        changes = self._paths(name) | self.ports | {"0.0.0.0": "127.0.0.1"}
        hosts = "|".join(self.services)
        text = re.sub(rf'\b({hosts})(?=:\d)|(?<=host = ")({hosts})\b', "127.0.0.1", text)
        pattern = rf"(?<![\w.])({'|'.join(map(re.escape, changes))})(?!\w)"
        return re.sub(pattern, lambda found: changes[found[0]], text)

    def _mount(self, name):
        paths = self._paths(name)
        for target, path in paths.items():
            if not target.startswith("/run/secrets/"):
                Path(path).mkdir(exist_ok=True)
        for volume in self.services[name].get("volumes", []):
            for file in Path(volume["source"]).iterdir() if volume["type"] == "bind" else ():
                Path(paths[volume["target"]], file.name).write_text(self._translate(name, file.read_text()))

    def environment(self, name):
        service, variables = self.services[name], {}
        if build := service.get("build"):
            dockerfile = Path(build["context"], build["dockerfile"]).read_text()
            variables = dict(re.findall(r"^ENV (\w+)=(.*)$", dockerfile, re.M))
            # The checkout's compiled kernels save a minute.
            del variables["NUMBA_CACHE_DIR"]
        variables |= service.get("environment", {})
        translated = {key: self._translate(name, value) for key, value in variables.items()}
        return translated | {"PATH": f"{Path(sys.executable).parent}:{PATH}"}

    def _command(self, name):
        command = [self._translate(name, word) for word in self.services[name]["command"] or []]
        if name == "kafka":
            return self._set_up_kafka()
        if name == "prometheus":
            return [program("prometheus"), *command]
        if name == "mosquitto":
            for each in ("mosquitto", "mosquitto_passwd", "mosquitto_sub"):
                program(each)
            # Started by root, it would otherwise become a user who cannot read the folder.
            with (self._folder / "mosquitto-settings/mosquitto.conf").open("a") as settings:
                settings.write(f"user {getpass.getuser()}\n")
        return command

    def _set_up_kafka(self):
        """The class that the image runs to turn its variables into settings, and to format its volume."""
        java = [
            "java",
            "-Xmx1g",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            kafka_broker._class_path(),
        ]
        final, empty = self._folder / "kafka-settings", self._folder / "empty"
        final.mkdir()
        setup = ["kafka.docker.KafkaDockerWrapper", "setup", "-D", empty, "-M", empty, "-F", final]
        done = subprocess.run([*java, *setup], env=self.environment("kafka"), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return [*java, "kafka.Kafka", final / "server.properties"]

    def start(self, name):
        service = self.services[name]
        for other, need in service.get("depends_on", {}).items():
            if need["condition"] == "service_healthy":
                self.wait_until_healthy(other)
        self._mount(name)
        command = self._command(name)
        for replica in range(service.get("deploy", {}).get("replicas", 1)):
            log = self._folder / f"{name}-{replica}.log"
            with log.open("w") as output:
                process = subprocess.Popen(
                    command, env=self.environment(name), cwd=self._folder, stdout=output, stderr=output
                )
            self._running.append((name, process, log))

    def is_healthy(self, name):
        form, *words = self.services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self.execute(name, *words).returncode == 0

    def wait_until_healthy(self, name):
        def check():
            for _, process, log in self._running:
                assert process.poll() is None, log.read_text()
            return self.is_healthy(name)

        eventually(check)

    def execute(self, name, *words):
        command = [self._translate(name, word) for word in words]
        return subprocess.run(command, env=self.environment(name), capture_output=True, text=True)

    def logs(self, name=None):
        return [log.read_text() for each, _, log in self._running if name in (each, None)]

    def stop(self, name):
        """Returns each replica's exit status."""
        processes = [process for each, process, _ in self._running if each == name]
        for process in processes:
            process.terminate()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(90)
        return [process.poll() for process in processes]

    def close(self):
        for _, process, _ in self._running:
            process.kill()
            process.wait()
