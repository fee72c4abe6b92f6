import numpy as np
import pytest

from herdstream.models.correlation.interpolation import compute_interpolation_terms

HALFWAY, ON_THE_MARK = [-30.0, 30.0], [0.0, 0.0]


@pytest.mark.parametrize(
    ("offsets_s", "duration_s", "sigma_lost", "rho_lost"),
    [
        # A step between midpoints is half the sum of two true steps, so it has half their variance.
        ([HALFWAY, HALFWAY], 60.0, 1 / 2, 1 / 2),
        ([HALFWAY, HALFWAY], 240.0, 1 / 8, 1 / 8),
        ([HALFWAY, ON_THE_MARK], 60.0, 1 / 4, 1 / 2),
        ([ON_THE_MARK, [np.nan, np.nan]], 60.0, 0, 0),
    ],
)
def test_shares_lost_are_those_worked_out_on_paper(offsets_s, duration_s, sigma_lost, rho_lost):
    displacements_m = np.array([[1.0, 1.0], [2.0, 2.0], [np.nan, np.nan]])
    offsets_s = np.array([*offsets_s, HALFWAY])
    terms = compute_interpolation_terms(displacements_m, duration_s, offsets_s, offsets_s)
    assert terms / 2 == pytest.approx([sigma_lost, rho_lost])
