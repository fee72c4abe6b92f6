"""Accelerometer features that do not depend on how the collar sits.

Gravity is the window's mean, and the dynamic signal is what remains. That signal is split into its part
along gravity, signed upwards, and its part across, of which only lengths are kept.
"""

import math
from itertools import pairwise

import numpy as np

from herdstream.models.acceleration.features import LIMIT_M_S2, RATE_HZ, WINDOW_S, WINDOW_SAMPLES
from herdstream.models.kernel import Floats32, kernel

# About a collar's own noise. It is added to denominators, so that a still collar has no shape.
NOISE_M_S2 = 0.02

# Band edges in cycles a window. Gaits and chewing lie under 5 Hz, where each DFT bin is its own band.
_POWER_EDGES = (*range(1, 17), 25, 49)
_COUPLING_EDGES = (3, 5, 7, 10, 13, 16)


def _band_names(edges: tuple[int, ...]) -> list[str]:
    """Each band by its first and last frequency."""
    return [
        "_to_".join(f"{cycles / WINDOW_S:.1f}".replace(".", "p") for cycles in sorted({low, high - 1}))
        + "_hz"
        for low, high in pairwise(edges)
    ]


TIME_NAMES = (
    *("vedba_m_s2", "odba_m_s2", "vedba_sd_m_s2", "along_sd_m_s2", "across_sd_m_s2"),
    *("major_sd_m_s2", "middle_sd_m_s2", "minor_sd_m_s2", "along_jerk_m_s3", "across_jerk_m_s3"),
    *("along_skewness", "along_log_kurtosis", "along_jerk_skewness"),
    *("along_across_correlation", "along_across_coskewness"),
)
BAND_NAMES = (
    *(f"{part}_{band}_m_s2" for band in _band_names(_POWER_EDGES) for part in ("along", "across")),
    *(f"{part}_{band}" for band in _band_names(_COUPLING_EDGES) for part in ("in_phase", "quadrature")),
)
NAMES = (*TIME_NAMES, *BAND_NAMES)

_TIME_COUNT = len(TIME_NAMES)
_BINS = WINDOW_SAMPLES // 2
_VECTORISED = {"reassoc", "contract", "nsz", "arcp"}


def _dft_matrix() -> Floats32:
    """Cosines, then sines, of bins 1 to 48, scaled so that the squared outputs sum to the variance."""
    phase = np.outer(np.arange(WINDOW_SAMPLES), np.arange(1, _BINS + 1)) * math.tau / WINDOW_SAMPLES
    scale = np.where(np.arange(1, _BINS + 1) < _BINS, math.sqrt(2), 1) / WINDOW_SAMPLES
    return np.hstack([np.cos(phase) * scale, np.sin(phase) * scale]).astype(np.float32)


_DFT = _dft_matrix()


def write_orientation_free(windows: Floats32, out: Floats32, column: int) -> None:
    """Fill `out`, from `column` on, from `windows`, float32[n, 3, 96] in m/s²."""
    upright = np.empty_like(windows)
    _write_time_features(windows, upright, out, column)
    spectra = upright.reshape(-1, WINDOW_SAMPLES) @ _DFT
    _write_band_features(spectra.reshape(windows.shape), out, column + _TIME_COUNT)


@kernel(fastmath=_VECTORISED)
def _write_time_features(windows: Floats32, upright: Floats32, out: Floats32, column: int) -> None:
    """Also leaves the dynamic signal in `upright`: along gravity, then on two axes across it."""
    f, d = np.float32, np.float64
    limit, share, step_share = f(LIMIT_M_S2), f(1 / WINDOW_SAMPLES), f(1 / (WINDOW_SAMPLES - 1))
    dynamic = np.empty((3, WINDOW_SAMPLES), np.float32)
    gravity = np.empty(3)
    length = np.empty(WINDOW_SAMPLES, np.float32)
    for row in range(len(windows)):
        for axis in range(3):
            first = min(max(windows[row, axis, 0], -limit), limit)
            total = f(0)
            for t in range(WINDOW_SAMPLES):
                dynamic[axis, t] = min(max(windows[row, axis, t], -limit), limit) - first
                total += dynamic[axis, t]
            for t in range(WINDOW_SAMPLES):
                dynamic[axis, t] -= total * share
            gravity[axis] = first + total * share
        up, front, side = _upright_axes(gravity[0], gravity[1], gravity[2])

        vedba = odba = f(0)
        for t in range(WINDOW_SAMPLES):
            x, y, z = dynamic[0, t], dynamic[1, t], dynamic[2, t]
            upright[row, 0, t] = f(up[0]) * x + f(up[1]) * y + f(up[2]) * z
            upright[row, 1, t] = f(front[0]) * x + f(front[1]) * y + f(front[2]) * z
            upright[row, 2, t] = f(side[0]) * x + f(side[1]) * y + f(side[2]) * z
            length[t] = np.sqrt(x * x + y * y + z * z)
            vedba += length[t] * share
            odba += (abs(x) + abs(y) + abs(z)) * share

        # Moments of u (up) and of a and b (across), in float64 for the sake of the least eigenvalue.
        spread = uu = aa = bb = ua = ub = ab = uuu = uuuu = u_across = 0.0
        for t in range(WINDOW_SAMPLES):
            u, a, b = d(upright[row, 0, t]), d(upright[row, 1, t]), d(upright[row, 2, t])
            spread += (length[t] - vedba) * (length[t] - vedba) * share
            uu += u * u * share
            aa += a * a * share
            bb += b * b * share
            ua += u * a * share
            ub += u * b * share
            ab += a * b * share
            uuu += u * u * u * share
            uuuu += u * u * u * u * share
            u_across += u * (a * a + b * b) * share

        step_uu = step_uuu = step_across = f(0)
        for t in range(WINDOW_SAMPLES - 1):
            du = upright[row, 0, t + 1] - upright[row, 0, t]
            da = upright[row, 1, t + 1] - upright[row, 1, t]
            db = upright[row, 2, t + 1] - upright[row, 2, t]
            step_uu += du * du * step_share
            step_uuu += du * du * du * step_share
            step_across += (da * da + db * db) * step_share

        major, middle, minor = _eigenvalues(uu, aa, bb, ua, ub, ab)
        along, across = math.sqrt(uu) + NOISE_M_S2, math.sqrt(aa + bb) + NOISE_M_S2
        values = (
            f(vedba),
            f(odba),
            f(math.sqrt(spread)),
            f(math.sqrt(uu)),
            f(math.sqrt(aa + bb)),
            f(math.sqrt(major)),
            f(math.sqrt(middle)),
            f(math.sqrt(minor)),
            f(math.sqrt(step_uu) * RATE_HZ),
            f(math.sqrt(step_across) * RATE_HZ),
            f(uuu / along**3),
            f(math.log1p(uuuu / along**4)),
            f(step_uuu / (math.sqrt(step_uu) + NOISE_M_S2) ** 3),
            f(math.sqrt(ua * ua + ub * ub) / (along * across)),
            f(u_across / (along * across**2)),
        )
        for index in range(_TIME_COUNT):
            out[row, column + index] = values[index]


Vector = tuple[float, float, float]


@kernel()
def _upright_axes(x: float, y: float, z: float) -> tuple[Vector, Vector, Vector]:
    """Unit vectors along (x, y, z) and on two axes across it; with no gravity, the sensor's z is up."""
    norm = math.sqrt(x * x + y * y + z * z)
    x, y, z = (x / norm, y / norm, z / norm) if norm > 0 else (0.0, 0.0, 1.0)
    sign = math.copysign(1.0, z)
    scale = -1 / (sign + z)
    mixed = x * y * scale
    return (x, y, z), (1 + sign * x * x * scale, sign * mixed, -sign * x), (mixed, sign + y * y * scale, -y)


@kernel()
def _eigenvalues(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> Vector:
    """Of a covariance matrix, largest first, from the trigonometric roots of its cubic."""
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = math.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if radius == 0:
        return mean, mean, mean
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = math.acos(min(max(determinant / (2 * radius**3), -1.0), 1.0)) / 3
    major = mean + 2 * radius * math.cos(angle)
    minor = mean + 2 * radius * math.cos(angle + math.tau / 3)
    return major, max(3 * mean - major - minor, 0.0), max(minor, 0.0)


@kernel(fastmath=_VECTORISED)
def _write_band_features(spectra: Floats32, out: Floats32, first_column: int) -> None:
    """The RMS of each band along and across gravity, then how closely the two move together."""
    f = np.float32
    along, across = np.empty(_BINS, np.float32), np.empty(_BINS, np.float32)
    for row in range(len(spectra)):
        s = spectra[row]
        for k in range(_BINS):
            along[k] = s[0, k] ** 2 + s[0, _BINS + k] ** 2
            across[k] = s[1, k] ** 2 + s[1, _BINS + k] ** 2 + s[2, k] ** 2 + s[2, _BINS + k] ** 2
        column = first_column
        for band in range(len(_POWER_EDGES) - 1):
            along_power = across_power = f(0)
            for k in range(_POWER_EDGES[band] - 1, _POWER_EDGES[band + 1] - 1):
                along_power += along[k]
                across_power += across[k]
            out[row, column] = np.sqrt(along_power)
            out[row, column + 1] = np.sqrt(across_power)
            column += 2
        for band in range(len(_COUPLING_EDGES) - 1):
            along_power = across_power = in_phase_a = in_phase_b = quadrature_a = quadrature_b = f(0)
            for k in range(_COUPLING_EDGES[band] - 1, _COUPLING_EDGES[band + 1] - 1):
                along_power += along[k]
                across_power += across[k]
                cos, sin = s[0, k], s[0, _BINS + k]
                in_phase_a += s[1, k] * cos + s[1, _BINS + k] * sin
                in_phase_b += s[2, k] * cos + s[2, _BINS + k] * sin
                quadrature_a += s[1, k] * sin - s[1, _BINS + k] * cos
                quadrature_b += s[2, k] * sin - s[2, _BINS + k] * cos
            scale = (np.sqrt(along_power) + f(NOISE_M_S2)) * (np.sqrt(across_power) + f(NOISE_M_S2))
            out[row, column] = np.sqrt(in_phase_a**2 + in_phase_b**2) / scale
            out[row, column + 1] = np.sqrt(quadrature_a**2 + quadrature_b**2) / scale
            column += 2
