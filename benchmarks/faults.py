"""Many seeded faults, one upon another, to a service under load. It fails if any row is lost or doubled."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.faults import EMBEDDED_FAULTS, KAFKA_FAULTS, schedule, survive

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", choices=["kafka", "embedded"])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave the data and the logs in this new folder"
    )
    given = parser.parse_args()
    workers, kinds = (2, KAFKA_FAULTS) if given.service == "kafka" else (0, EMBEDDED_FAULTS)
    names, started_s = schedule(kinds, given.faults, given.seed), time.monotonic()

    def show(name):
        print(f"{time.strftime('%H:%M:%S')} {name}", file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        if given.keep:
            given.keep.mkdir(parents=True)
        counts = survive(given.keep or Path(temporary), workers, names, given.seed, show)
    print(
        f"{given.service}, seed {given.seed}: survived {len(names)} faults in {time.monotonic() - started_s:.0f} s"
    )
    for name, count in (dict(sorted(Counter(names).items())) | counts).items():
        print(f"  {count:>9,} {name}")
