"""Scale numeric columns alike at all sites, from two sums over the federation.

The sum of `magnitudes` gives each column's typical size, which sets how it is compressed. The
sum of `moments` gives the mean and deviation of the compressed values. Both are exact integers,
cut into digits small enough to encrypt, so a spread of seconds survives beside a timestamp.
"""

import math
from collections.abc import Iterator

import numpy as np

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.encoding import Scale, compress
from fedcore.data.forms import Edges, GraphSet, SiteData
from fedcore.data.layout import numbers_in
from fedcore.data.schema import Schema

TERM_BITS = 24  # every entry that one site adds lies within +-2**TERM_BITS
_MAGNITUDE_DIGITS = 2
_MOMENT_DIGITS = 8
_FRACTION_BITS = 64
# Compression sets in at 2**_HEADROOM times a column's typical size.
_HEADROOM = 2
# A deviation this small beside the mean is rounding error in a constant column.
_ROUNDING = 2.0**-46
# A constant column's spread. Any change in it is news to a detector, and noise to a classifier.
_CONSTANT_SPREAD_TO_DETECT, _CONSTANT_SPREAD_TO_CLASSIFY = 2.0**-12, 1.0


def magnitudes(schema: Schema, data: SiteData) -> IntArray:
    """Return each numeric column's count of non-zero values, and their summed binary exponents."""
    terms = []
    for values in _known_values(schema, data):
        _, exponents = np.frexp(values[values != 0])
        terms += [len(exponents), int(exponents.sum(dtype=np.int64))]
    return _to_digits(terms, _MAGNITUDE_DIGITS)


def moments(schema: Schema, data: SiteData, magnitudes_total: IntArray) -> IntArray:
    """Return each compressed column's count, sum and sum of squares, in fixed point."""
    terms = []
    columns = zip(_known_values(schema, data), _exponents(magnitudes_total), strict=True)
    for values, exponent in columns:
        compressed = compress(values, exponent) if len(values) else np.zeros(1)
        mean = round(math.ldexp(compressed.mean(), _FRACTION_BITS))
        variance = round(math.ldexp(compressed.var(), 2 * _FRACTION_BITS))
        terms += [len(values), len(values) * mean, len(values) * (mean**2 + variance)]
    return _to_digits(terms, _MOMENT_DIGITS)


def scaled(schema: Schema, magnitudes_total: IntArray, moments_total: IntArray) -> Schema:
    """Return `schema` with the scales that follow from the two sums."""
    sums = _from_digits(moments_total, _MOMENT_DIGITS)
    constant = _CONSTANT_SPREAD_TO_CLASSIFY if schema.classes else _CONSTANT_SPREAD_TO_DETECT
    columns = zip(_exponents(magnitudes_total), sums[0::3], sums[1::3], sums[2::3], strict=True)
    scales = [_scale(*column, constant) for column in columns]
    count = len(schema.numeric)
    edges = schema.edges and schema.edges.model_copy(
        update={"scales": dict(zip(schema.edges.numeric, scales[count:], strict=True))}
    )
    of_nodes = dict(zip(schema.numeric, scales[:count], strict=True))
    return schema.model_copy(update={"scales": of_nodes, "edges": edges})


def _known_values(schema: Schema, data: SiteData) -> Iterator[FloatArray]:
    """Yield each numeric column of nodes, then of edges, without blanks.

    Graphs that are not learned from are left out.
    """
    if isinstance(data, GraphSet):
        learned = np.repeat(data.trains, np.diff(data.ptr))
    else:
        learned = np.ones(len(data.node_ids) + len(data.far_names), dtype=bool)
    for name in schema.numeric:
        values = numbers_in(data.features, name)
        yield values[learned[: len(values)] & np.isfinite(values)]
    edges = data.edges or Edges.plain(data.edge_index[:, :0])
    for name in schema.edges.numeric if schema.edges else []:
        values = numbers_in(edges.features, name)
        yield values[learned[edges.index[0]] & np.isfinite(values)]


def _exponents(magnitudes_total: IntArray) -> list[int]:
    sums = _from_digits(magnitudes_total, _MAGNITUDE_DIGITS)
    pairs = zip(sums[0::2], sums[1::2], strict=True)
    return [total // count + _HEADROOM if count else 0 for count, total in pairs]


def _scale(exponent: int, count: int, total: int, squares: int, constant: float) -> Scale:
    unit = max(count, 1) << _FRACTION_BITS
    center = total / unit
    spread = math.isqrt(count * squares - total**2) / unit
    return Scale(exponent, center, spread if spread > _ROUNDING * abs(center) else constant)


def _to_digits(numbers: list[int], digits: int) -> IntArray:
    """Write each number in base 2**TERM_BITS. Every digit carries the number's sign."""
    return np.array(
        [
            (abs(number) >> TERM_BITS * place) % 2**TERM_BITS * (-1 if number < 0 else 1)
            for number in numbers
            for place in range(digits)
        ],
        dtype=np.int64,
    )


def _from_digits(total: IntArray, digits: int) -> list[int]:
    return [
        sum(int(digit) << TERM_BITS * place for place, digit in enumerate(row))
        for row in total.reshape(-1, digits)
    ]
