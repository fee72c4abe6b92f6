"""The part of a site that results depend on: herds, animals, deployments, species and paddocks.

It is stored with the data, under a version made from its content, and holds no secret.
"""

import msgspec


class Deployment(msgspec.Struct, frozen=True, omit_defaults=True):
    """A collar is on an animal from a time, and up to but not including another. None is open-ended."""

    device: str
    animal: str
    start_us: int | None = None
    end_us: int | None = None
    species: str | None = None
