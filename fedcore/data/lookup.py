"""Look up and number millions of ids.

A hash table that outgrows the processor's cache is several times slower for each id. So many ids
are first dealt into buckets by a few of their bytes, and Arrow hashes one bucket at a time.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import IntArray

FITS_IN_CACHE = 300_000
_BUCKETS = 64


def positions(text: pa.ChunkedArray, ids: pa.Array) -> IntArray:
    """Return the first index of each text in `ids`, or -1."""
    if len(ids) <= FITS_IN_CACHE:
        return _index_in(text, ids).astype(np.int64)
    known, sought = _Buckets([ids]), _Buckets(text.chunks)
    return sought.restore(
        np.append(known.rows(bucket), -1)[_index_in(sought[bucket], known[bucket])]
        for bucket in range(_BUCKETS)
    )


def encode(text: pa.ChunkedArray) -> tuple[pa.Array, IntArray]:
    """Return the distinct texts, in any order, and the index of each text in them."""
    if len(text) <= FITS_IN_CACHE:
        coded = pc.dictionary_encode(text).combine_chunks()
        return coded.dictionary, coded.indices.to_numpy()
    buckets = _Buckets(text.chunks)
    distinct: list[pa.Array] = []

    def codes() -> Iterator[IntArray]:
        for bucket in range(_BUCKETS):
            coded = pc.dictionary_encode(buckets[bucket].combine_chunks())
            yield coded.indices.to_numpy() + sum(map(len, distinct))
            distinct.append(coded.dictionary)

    indices = buckets.restore(codes())
    return pa.concat_arrays(distinct), indices


class _Buckets:
    """Texts grouped so that equal ones lie in the same bucket, in their order."""

    def __init__(self, chunks: list[pa.Array]) -> None:
        self._count = 0
        self._text: list[list[pa.Array]] = [[] for _ in range(_BUCKETS)]
        self._rows: list[list[IntArray]] = [[] for _ in range(_BUCKETS)]
        for chunk in filter(len, chunks):
            bucket_of = _bucket_of(chunk)
            order = np.argsort(bucket_of, kind="stable").astype(np.int32)
            starts = np.searchsorted(bucket_of[order], np.arange(_BUCKETS + 1, dtype=np.uint8))
            text, rows = chunk.take(order), order + self._count
            for bucket, part in enumerate(map(slice, starts[:-1], starts[1:])):
                self._text[bucket].append(text[part])
                self._rows[bucket].append(rows[part])
            self._count += len(chunk)

    def __getitem__(self, bucket: int) -> pa.ChunkedArray:
        return pa.chunked_array(self._text[bucket], pa.string())

    def rows(self, bucket: int) -> IntArray:
        return np.concatenate([np.empty(0, np.int32), *self._rows[bucket]])

    def restore(self, by_bucket: Iterable[IntArray]) -> IntArray:
        """Return one value for each text, in the texts' first order."""
        values = np.empty(self._count, np.int64)
        for bucket, found in enumerate(by_bucket):
            values[self.rows(bucket)] = found
        return values


def _bucket_of(text: pa.Array) -> IntArray:
    """Mix the last two bytes with the middle one, where ids with a common start or end differ."""
    _, offsets, content = text.buffers()
    borders = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    start, end = borders[:-1], borders[1:]
    bucket = np.zeros(len(text), np.uint8)
    if end[-1] > start[0]:
        letters = np.frombuffer(content, np.uint8)
        for place in (start + (end - start) // 2, np.maximum(end - 2, start), end - 1):
            bucket = bucket * 11 + letters.take(place, mode="clip")
    return np.where(end > start, bucket % _BUCKETS, 0)


def _index_in(text: pa.ChunkedArray, ids: pa.Array) -> IntArray:
    return pc.index_in(text, ids).fill_null(-1).to_numpy()
