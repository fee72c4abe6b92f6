"""A day of diffusion, in place, for a block [node, lane] of the continuous field v.

Each lane has its own mortality a day, which costs no second factorisation.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from herdstream.models.diffusion.mesh import Mesh
from herdstream.models.diffusion.solving import Solver, Update, empty_block
from herdstream.models.kernel import Floats

PAPER_STEPS = 4
PAPER_IMPLICIT_DAYS = 2 / 3 / PAPER_STEPS


class Day(Protocol):
    def forward(self, block: Floats, mortalities: Floats) -> None: ...

    def backward(self, block: Floats, mortalities: Floats) -> None:
        """The transpose of `forward`."""


class PaperDay:
    """Ovaskainen et al.'s steps, (B + ⅔ Δt O) v' = (B − ⅓ Δt O) v with O = D G + m B.

    With c = 1 + ⅔ Δt m they are v' = 1.5 / c × (B + ⅔ Δt (D / c) G)⁻¹ B v − v / 2. It is D / c that is given here.
    """

    def __init__(self, mesh: Mesh, preference: float, spread_m2_day: float) -> None:
        mass = mesh.mass[0] + preference * mesh.mass[1]
        stiffness = mesh.stiffness[0] + preference * mesh.stiffness[1]
        self._solve = Solver(mass + PAPER_IMPLICIT_DAYS * spread_m2_day * stiffness)
        same = sparse.eye_array(mass.shape[0], format="csr")
        self._weigh, self._blend = Update.of(0, mass), Update.of(-0.5, same)
        self._copy, self._weigh_and_blend = Update.of(0, same), Update.of(-0.5, mass)
        self._spare = empty_block(mass.shape[0])

    def forward(self, block: Floats, mortalities: Floats) -> None:
        self._steps(block, mortalities, self._weigh, self._blend)

    def backward(self, block: Floats, mortalities: Floats) -> None:
        self._steps(block, mortalities, self._copy, self._weigh_and_blend)

    def _steps(self, block: Floats, mortalities: Floats, before: Update, after: Update) -> None:
        gains = 1.5 / (1 + PAPER_IMPLICIT_DAYS * mortalities)
        for _ in range(PAPER_STEPS):
            before(self._spare, block, gains)
            self._solve(self._spare)
            after(block, self._spare)


class ImplicitDay:
    """Implicit Euler steps with lumped mass, which can make no density negative, and then the day's deaths."""

    def __init__(self, mesh: Mesh, preference: float, spread_m2_day: float, steps: int) -> None:
        self._mass = mesh.areas_m2[0] + preference * mesh.areas_m2[1]
        stiffness = mesh.positive_stiffness[0] + preference * mesh.positive_stiffness[1]
        self._solve = Solver(sparse.diags_array(self._mass) + spread_m2_day / steps * stiffness, self._mass)
        self._steps = steps

    def forward(self, block: Floats, mortalities: Floats) -> None:
        for _ in range(self._steps):
            self._solve(block)
        if mortalities.any():
            block *= np.exp(-mortalities)

    def backward(self, block: Floats, mortalities: Floats) -> None:
        block /= self._mass[:, np.newaxis]
        self.forward(block, mortalities)
        block *= self._mass[:, np.newaxis]
