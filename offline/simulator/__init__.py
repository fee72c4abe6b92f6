"""A simulated farm with known truth, as a stream of chunks or as files. See docs/simulator.md."""

from herdstream.offline.simulator.movement import true_indices
from herdstream.offline.simulator.running import Chunk, simulate_chunks, write_simulation
from herdstream.offline.simulator.scenario import Scenario

__all__ = ["Chunk", "Scenario", "simulate_chunks", "true_indices", "write_simulation"]
