"""How long publishing and rolling back take to reach every partition, under the load of recovery.py."""

import time

from recovery import main

from herdstream.records.storage.registry import Registry
from herdstream.records.storage.store import Store
from support.service import eventually, run

ROUNDS = 3


def publish_and_roll_back(cluster, log, models):
    registry, first = Registry(Store(cluster.data)), models["activity"]
    version = registry.load(first)
    second = registry.save("activity", version.arrays, version.description, registry.held_out(first))
    for command, expected in [(("publish", second), second), (("rollback", "activity"), first)] * ROUNDS:
        time.sleep(5)
        started_s = time.monotonic()
        run("models", *command, "--data", cluster.data, check=True)
        returned_s = time.monotonic()
        eventually(lambda: all(each.models["activity"] == expected for each in log.statuses().values()))
        print(
            f"  {command[0]}: the command took {returned_s - started_s:.1f} s, and every partition "
            f"reported {expected} {time.monotonic() - returned_s:.1f} s later (target 5 s)"
        )


if __name__ == "__main__":
    main(__doc__, publish_and_roll_back)
