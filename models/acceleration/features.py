"""The 210 accelerometer features of Eikelboom et al. (2020): 21 dimensions × 10 statistics.

The functions over `Lanes` describe one window, and are compiled to run on many at once. They may not
branch on data, hence a sorting network for the quantiles and a polynomial for the arctangent.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from herdstream.models.acceleration.lanes import LANES, Lanes, across_lanes
from herdstream.models.kernel import Floats32, kernel

RATE_HZ = 32
WINDOW_SAMPLES = 96
WINDOW_S = WINDOW_SAMPLES / RATE_HZ

# Far beyond any sensor's range, and low enough for the spectral energy of a volume to fit in float32.
LIMIT_M_S2 = 1e5

# The axes and their resultants are in m/s².
DIMENSIONS = (
    *("x", "y", "z", "xyz", "xy", "xz", "yz"),
    *("angle_y_x_rad", "angle_z_x_rad", "angle_z_y_rad"),
    *("angle_z_xy_rad", "angle_y_xz_rad", "angle_x_yz_rad"),
    *("solid_angle_x_sr", "solid_angle_y_sr", "solid_angle_z_sr"),
    "volume_m3_s6",
    *("area_yz_m2_s4", "area_xz_m2_s4", "area_xy_m2_s4", "area_xyz_m2_s4"),
)
STATISTICS = ("mean", "sd", "min", "q1", "median", "q3", "max", "amplitude", "period_s", "energy")
NAMES = tuple(f"{dimension}_{statistic}" for dimension in DIMENSIONS for statistic in STATISTICS)

_DIMENSION_COUNT = len(DIMENSIONS)
_STATISTIC_COUNT = len(STATISTICS)
_TINY = float(np.finfo(np.float32).tiny)

# arctan(t)/t on [0, 1] as a polynomial in t², highest power first; good to float32 rounding.
_ARCTAN = np.polynomial.Chebyshev.interpolate(lambda u: np.arctan(np.sqrt(u)) / np.sqrt(u), 8, domain=[0, 1])
_ARCTAN_COEFFICIENTS = _ARCTAN.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _arctan(top: Lanes, bottom: Lanes) -> Lanes:
    """arctan(top/bottom). Over a zero it is ±π/2 by the sign of `top`, and 0/0 gives 0."""
    rise, run = abs(top), abs(bottom)
    ratio = rise.minimum(run) / rise.maximum(run).maximum(_TINY)
    square = ratio * ratio
    series = square * _ARCTAN_COEFFICIENTS[0] + _ARCTAN_COEFFICIENTS[1]
    for coefficient in _ARCTAN_COEFFICIENTS[2:]:
        series = series * square + coefficient
    shallow = series * ratio
    angle = run.if_below(rise, -shallow + math.pi / 2, shallow)
    return bottom.if_below(0, -top, top).if_below(0, -angle, angle)


def _dimensions(sample: list[Lanes]) -> list[Lanes]:
    x, y, z = (axis.minimum(LIMIT_M_S2).maximum(-LIMIT_M_S2) for axis in sample)
    xx, yy, zz = x * x, y * y, z * z
    xyz, xy, xz, yz = (xx + yy + zz).sqrt(), (xx + yy).sqrt(), (xx + zz).sqrt(), (yy + zz).sqrt()
    return [
        *(x, y, z, xyz, xy, xz, yz),
        *(_arctan(y, x), _arctan(z, x), _arctan(z, y)),
        *(_arctan(z, xy), _arctan(y, xz), _arctan(x, yz)),
        # arcsin(yz/(|xy||xz|)) = arctan(yz/(|x||xyz|)), which keeps its precision near ±π/2.
        *(_arctan(y * z, abs(x) * xyz), _arctan(x * z, abs(y) * xyz), _arctan(x * y, abs(z) * xyz)),
        x * y * z,
        *(y * z, x * z, x * y, (xx * yy + xx * zz + yy * zz).sqrt() * 0.5),
    ]


def _merge(first: list[int], second: list[int]) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge of two sorted runs of places, each a power of two long."""
    if len(first) == 1:
        yield first[0], second[0]
        return
    yield from _merge(first[::2], second[::2])
    yield from _merge(first[1::2], second[1::2])
    places = first + second
    yield from zip(places[1:-1:2], places[2::2], strict=True)


def _sorting_network(places: list[int]) -> Iterator[tuple[int, int]]:
    """Depth first, so that the values in play fit in registers."""
    if len(places) > 1:
        first, second = places[: len(places) // 2], places[len(places) // 2 :]
        yield from _sorting_network(first)
        yield from _sorting_network(second)
        yield from _merge(first, second)


def _quantiles(signal: list[Lanes]) -> list[Lanes]:
    """Minimum, quartiles and maximum, interpolated linearly as in NumPy and R."""
    ranked, count = list(signal), len(signal)
    for low, high in _sorting_network(list(range(1 << (count - 1).bit_length()))):
        if high < count:  # The places that pad to a power of two would hold infinity and never move.
            ranked[low], ranked[high] = ranked[low].minimum(ranked[high]), ranked[low].maximum(ranked[high])
    quartiles = []
    for share in (0.25, 0.5, 0.75):
        rank, remainder = divmod(share * (count - 1), 1)
        below, above = ranked[int(rank)], ranked[int(rank) + 1]
        quartiles.append(below + (above - below) * remainder)
    return [ranked[0], *quartiles, ranked[-1]]


def _real_fft(signal: list[Lanes]) -> list[tuple[Lanes, Lanes]]:
    """Real and imaginary parts of bins 0 to n/2 of the DFT, for n three times a power of two."""
    count = len(signal)
    if count == 3:
        a, b, c = signal
        return [(a + (b + c), a * 0.0), (a - (b + c) * 0.5, (c - b) * math.sqrt(0.75))]
    bins = {}
    halves = zip(_real_fft(signal[::2]), _real_fft(signal[1::2]), strict=True)
    for index, ((even_re, even_im), (odd_re, odd_im)) in enumerate(halves):
        if index:
            cos, sin = math.cos(math.tau * index / count), math.sin(math.tau * index / count)
            odd_re, odd_im = odd_re * cos + odd_im * sin, odd_im * cos - odd_re * sin
        bins[index] = (even_re + odd_re, even_im + odd_im)
        bins[count // 2 - index] = (even_re - odd_re, odd_im - even_im)
    return [bins[index] for index in sorted(bins)]


def _total(values: Sequence[Lanes]) -> Lanes:
    """A pairwise sum, which rounds less than a running one and does not wait on itself."""
    half = len(values) // 2
    return _total(values[:half]) + _total(values[half:]) if half else values[0]


def _moments_and_rhythm(signal: list[Lanes]) -> list[Lanes]:
    """Mean, SD, dominant amplitude, dominant period and spectral energy."""
    count = len(signal)
    # Measured from its first sample, a flat signal is exactly zero and gravity costs no precision.
    (total, _), *bins = _real_fft([value - signal[0] for value in signal])
    powers = [re * re + im * im for re, im in bins]
    energy = _total(powers[:-1]) * 2.0 + powers[-1]  # All but the last bin have a mirror image.
    peak, period_s = powers[0], powers[0].if_below(_TINY, 0.0, WINDOW_S)
    for cycles, power in enumerate(powers[1:], start=2):
        period_s = peak.if_below(power, WINDOW_S / cycles, period_s)
        peak = peak.maximum(power)
    return [signal[0] + total / count, energy.sqrt() / count, peak.sqrt(), period_s, energy]


def _statistics(signal: list[Lanes]) -> list[Lanes]:
    mean, sd, *rhythm = _moments_and_rhythm(signal)
    return [mean, sd, *_quantiles(signal), *rhythm]


_write_dimensions = across_lanes(_dimensions, inputs=3)
_write_statistics = across_lanes(_statistics, inputs=WINDOW_SAMPLES)


@kernel()
def write_paper_features(windows: Floats32, out: Floats32) -> None:
    """Fill the first 210 columns of `out` from `windows`, float32[n, 3, 96] in m/s²."""
    samples = np.zeros((3, WINDOW_SAMPLES, LANES), np.float32)
    # The spare row keeps the dimensions of one sample from competing for the same cache sets.
    dimensions = np.empty((_DIMENSION_COUNT, WINDOW_SAMPLES + 1, LANES), np.float32)
    statistics = np.empty((_DIMENSION_COUNT * _STATISTIC_COUNT, LANES), np.float32)
    for first in range(0, len(windows), LANES):
        used = min(LANES, len(windows) - first)
        for lane in range(used):
            window = windows[first + lane]
            for axis in range(3):
                for sample in range(WINDOW_SAMPLES):
                    samples[axis, sample, lane] = window[axis, sample]
        for sample in range(WINDOW_SAMPLES):
            _write_dimensions(samples[:, sample], dimensions[:, sample])
        for dimension in range(_DIMENSION_COUNT):
            _write_statistics(dimensions[dimension], statistics[dimension * _STATISTIC_COUNT :])
        for lane in range(used):
            row = out[first + lane]
            for feature in range(_DIMENSION_COUNT * _STATISTIC_COUNT):
                row[feature] = statistics[feature, lane]
