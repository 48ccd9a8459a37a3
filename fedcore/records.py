"""Carry a packed message in a Flower record.

It is one array, because Flower makes several requests for each array on every hop.
"""

from flwr.app import Array, ArrayRecord, RecordDict

NAME = "trellis"


def to_record(packed: bytes) -> RecordDict:
    array = Array(dtype="uint8", shape=(len(packed),), stype="msgpack", data=packed)
    return RecordDict({NAME: ArrayRecord({NAME: array})})


def from_record(record: RecordDict) -> bytes:
    return record.array_records[NAME][NAME].data
