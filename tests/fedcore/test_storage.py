import errno
import os

import numpy as np
import pytest
import safetensors.numpy

from fedcore import storage
from fedcore.errors import DamagedFileError, DiskFullError, StorageError
from fedcore.storage import Format, load, save

MODEL = Format("model", 2)
ARRAYS = {"weights": np.arange(6, dtype=np.float32).reshape(2, 3), "none": np.zeros(0, np.int64)}
FACTS = {"crc32": "00000000", "note": '"crc32":"00000000"'}


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "file", MODEL, ARRAYS, FACTS)
    return tmp_path / "file"


def test_a_file_comes_back_and_is_plain_safetensors(path):
    arrays, facts, version = load(path, MODEL)
    assert (facts, version) == (FACTS, 2)
    np.testing.assert_equal(arrays, ARRAYS)
    np.testing.assert_equal(safetensors.numpy.load_file(path), ARRAYS)
    assert arrays["weights"].flags.writeable


def test_no_changed_byte_and_no_cut_goes_unnoticed(path, monkeypatch):
    sound = path.read_bytes()
    changed = [
        sound[:at] + bytes([value]) + sound[at + 1 :]
        for at in range(len(sound))
        for value in range(256)
        if value != sound[at]
    ]
    monkeypatch.setattr(type(path), "read_bytes", lambda _: content)
    for content in [*changed, *(sound[:end] for end in range(len(sound))), sound + b" "]:  # noqa: B007
        with pytest.raises(DamagedFileError):
            load(path, MODEL)


def test_a_file_without_a_checksum_opens_as_version_1(path):
    safetensors.numpy.save_file(ARRAYS, path, {"kind": "model", "version": "1", "facts": "{}"})
    assert load(path, MODEL).version == 1
    with pytest.raises(StorageError, match="format version 1"):
        load(path, Format("model", 2, oldest=2))


def test_a_newer_version_or_another_kind_is_refused(path):
    with pytest.raises(StorageError, match="format version 2"):
        load(path, Format("model", 1))
    with pytest.raises(StorageError, match="not a Trellis checkpoint"):
        load(path, Format("checkpoint", 2))


def test_a_full_disk_is_named_and_leaves_the_old_file_alone(path, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(DiskFullError, match="is full"):
        storage.write_atomically(path, b"new")
    assert list(path.parent.iterdir()) == [path]
    assert load(path, MODEL).facts == FACTS
