"""Sums of real numbers, each rounded to a multiple of a step that all sites agree on.

A total of `n` terms is within `n * step / 2` of the exact one.
"""

import numpy as np
from numpy.typing import NDArray

from fedcore.arrays import FloatArray, IntArray
from fedcore.errors import OutOfRangeError
from fedcore.secure.ckks import MAX_TERMS
from fedcore.secure.packing import Packing, Range
from fedcore.secure.sums import Vault

WEIGHT_LIMIT = 16
_WEIGHTS = Packing(Range(-(2**20) + 1, 2**20 - 1))  # two lanes a slot
# Rounding adds up to half a step for each term.
WEIGHT_STEP = WEIGHT_LIMIT / (_WEIGHTS.total.high - MAX_TERMS // 2)

# Wider totals travel as two words a value, and this range marks a blob as one of those.
_TWO_WORDS = Range(-(2**40), 2**40)
_WORD_BITS = 31
_MAX_BITS = 62


def count_steps(limit: float, step: float) -> int:
    """Return the most steps that a value within `limit` can be rounded to."""
    if not (limit >= 0 and step > 0 and limit / step <= 2**_MAX_BITS):
        raise OutOfRangeError(f"Cannot sum values up to {limit} in steps of {step}.")
    return round(limit / step)


def quantise(values: FloatArray | IntArray, step: float, own: Range) -> IntArray:
    """Round to whole steps, and refuse what is then outside `own`."""
    steps = np.divide(values, step, dtype=np.float64)
    np.rint(steps, out=steps)
    own.check(steps)
    return steps.astype(np.int64)


def seal_share(vault: Vault, weights: FloatArray, share: float) -> bytes:
    """Seal `share * weights`, a term of Eq. 14 of GFL-SAR. Shares add up to at most 1."""
    if not 0 <= share <= 1:
        raise OutOfRangeError(f"A site's share must lie between 0 and 1, and is {share}.")
    Range(-WEIGHT_LIMIT, WEIGHT_LIMIT).check(weights)

    def pack(block: FloatArray) -> IntArray:
        steps = np.multiply(block, share / WEIGHT_STEP, dtype=np.float64)
        return _WEIGHTS.pack(np.rint(steps, out=steps).astype(np.int64))

    # Block by block, because whole copies in 64 bits would push SEAL's tables out of the cache.
    return vault.seal_blocks(enumerate(map(pack, _WEIGHTS.cut(weights))), weights.size, _WEIGHTS)


def open_average(vault: Vault, blob: bytes, shares_present: float) -> NDArray[np.float32]:
    """Return the weighted average of the sites whose shares add up to `shares_present`."""
    if not shares_present > 0:
        raise OutOfRangeError("The sites in this average hold no training data.")
    sealed = vault.read(blob)
    average = np.zeros(sealed.header.length, np.float32)
    pieces = sealed.header.packing.cut(average)
    for number, block in vault.open_blocks(sealed):
        np.multiply(block, WEIGHT_STEP / shares_present, out=pieces[number])
    # Rounding may carry a weight at the limit just past it, where it could not be sealed again.
    return np.clip(average, -WEIGHT_LIMIT, WEIGHT_LIMIT, out=average)


def seal_reals(
    vault: Vault, values: FloatArray | IntArray, *, limit: float, step: float, terms: int
) -> bytes:
    """Seal one of at most `terms` terms, each of whose values is within +-`limit`."""
    most = count_steps(limit, step)
    own, total = Range(-most, most), Range(-most * terms, most * terms)
    steps = quantise(values.ravel(), step, own)
    if total.high < _TWO_WORDS.high:
        return vault.seal(steps, total, own)
    if total.high > 2**_MAX_BITS:
        raise OutOfRangeError(
            f"A sum of {terms} values up to {limit} in steps of {step} needs more than "
            f"{_MAX_BITS} bits."
        )
    words = np.concatenate(np.divmod(steps, 2**_WORD_BITS))
    return vault.seal(words, _TWO_WORDS, Range(-(2**_WORD_BITS), 2**_WORD_BITS))


def open_reals(vault: Vault, blob: bytes, step: float) -> NDArray[np.float64]:
    """Return the flat total of terms from `seal_reals`."""
    sealed = vault.read(blob)
    steps = vault.open_sealed(sealed)
    if sealed.header.packing.total == _TWO_WORDS:
        high, low = np.split(steps, 2)
        steps = high * 2**_WORD_BITS + low
    return steps * np.float64(step)
