"""What each partition tells the web process about itself."""

import msgspec

# The upper edges of the latency histogram.
LATENCY_EDGES_S = (0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 5.0, 15.0, 60.0, 300.0, float("inf"))


class Status(msgspec.Struct, frozen=True):
    partition: str
    # The next message to read, and the first whose effects are not in the store yet.
    offset: int
    stored_offset: int
    # The first that would be read again if the checkpoint were damaged.
    needed_offset: int
    # The time of the last tick read.
    clock_us: int
    stored_at_s: float
    # How far the slowest live herd's watermark is behind that tick.
    watermark_age_s: float
    herds: int
    animals: int
    unknown_collars: int
    activity_model: str
    # Totals since the log began, by group and name.
    counts: dict[str, dict[str, int]]
    # Frames by how long they took from arrival to results, in each bin, and the sum of those times.
    latency_counts: list[int]
    latency_sum_s: float
    # The version that runs, by kind.
    models: dict[str, str] = {}
