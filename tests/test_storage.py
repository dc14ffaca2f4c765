"""The file container, against a reader and a writer made from docs/file-format.md."""

import errno
import json
import os
import struct
import zlib

import numpy as np
import pytest

from simkern._storage import Contents, read_file, write_file

SMALL = Contents({"name": "é", "big": 2**63}, {"a": np.arange(6.0).reshape(2, 3), "b": np.eye(1)})
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def documented_bytes(header, arrays=(), version=1):
    body = json.dumps(header).encode()
    header_size = len(body)
    for array in arrays:
        body += (
            bytes(-(32 + len(body)) % 64) + array.astype(array.dtype.newbyteorder("<")).tobytes()
        )
    fields = struct.pack("<IIQI", version, header_size, 32 + len(body), zlib.crc32(body))
    fields = b"\x89SIMKERN" + fields
    return fields + struct.pack("<I", zlib.crc32(fields)) + body


def read(path, kind="Test", mapped=False):
    with read_file(path, kind, mapped=mapped) as contents:
        return contents


@pytest.fixture
def path(tmp_path):
    write_file(tmp_path / "file", "Test", SMALL)
    return tmp_path / "file"


def test_the_bytes_are_those_documented(path):
    arrays = [{"name": n, "dtype": "float64", "shape": a.shape} for n, a in SMALL.arrays.items()]
    header = {"kind": "Test", "metadata": SMALL.metadata, "arrays": arrays}
    assert path.read_bytes() == documented_bytes(header, SMALL.arrays.values())


@pytest.mark.parametrize("mapped", [False, True])
def test_arrays_of_any_layout_come_back(path, mapped):
    grid = np.arange(1500 * 1001).reshape(1500, 1001)
    arrays = {code: grid[:3, :5].astype(code) for code in "?bBhHiIqQefd"}
    arrays |= {"swapped": grid.astype(">f4").T, "strided": grid[::-2, ::3], "scalar": np.array(3)}
    arrays |= {"repeated": np.broadcast_to(1.5, (4, 2)), "empty": grid[:0]}
    write_file(path, "Test", Contents(SMALL.metadata, arrays))
    metadata, loaded = read(path, mapped=mapped)
    assert metadata == SMALL.metadata
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(loaded[name], native, strict=True)
        assert loaded[name].flags.aligned
        assert not loaded[name].flags.writeable


def test_every_truncation_and_every_changed_byte_is_noticed(path):
    whole = path.read_bytes()
    for i in range(len(whole)):
        path.write_bytes(whole[:i])
        with pytest.raises(ValueError, match="file' is truncated"):
            read(path)
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :])
        with pytest.raises(ValueError, match="is damaged" if i >= 8 else "not a simkern file"):
            read(path, mapped=True)
    path.write_bytes(whole + b"\n")
    with pytest.raises(ValueError, match="is damaged"):
        read(path)


def test_a_newer_file_and_another_kind_are_named(path):
    with pytest.raises(ValueError, match="not a valid Index file: its kind is Test"):
        read(path, "Index")
    path.write_bytes(documented_bytes("anything", version=2))
    with pytest.raises(ValueError, match="newer simkern, in format version 2"):
        read(path)


@pytest.mark.parametrize(
    "entry",
    [{"dtype": "object"}, {"shape": [2**70]}, {"shape": [-1]}, {"shape": [1.0]}, {"shape": 1}],
)
def test_an_invalid_header_is_refused(path, entry):
    arrays = [{"name": "a", "dtype": "int8", "shape": [1]} | entry]
    path.write_bytes(
        documented_bytes({"kind": "Test", "metadata": {}, "arrays": arrays}, [np.eye(2)])
    )
    with pytest.raises(ValueError, match="not a valid Test file"):
        read(path)


def test_a_header_nested_too_deeply_is_refused(path, monkeypatch):
    monkeypatch.setattr(json, "dumps", lambda _: "[" * 200_000)
    path.write_bytes(documented_bytes(None))
    with pytest.raises(ValueError, match="not a valid Test file"):
        read(path)


def test_a_missing_entry_is_blamed_on_the_file(path):
    with pytest.raises(ValueError, match="it has no 'c'"), read_file(path, "Test") as contents:
        contents.arrays["c"]


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(TypeError, match="object"):
        write_file(path, "Test", Contents({}, {"a": np.array([None])}))
    with pytest.raises(FileNotFoundError, match="absent"):
        write_file(path.parent / "absent" / "file", "Test", SMALL)
    with pytest.raises(ValueError, match="not a regular file"):
        write_file(path.parent, "Test", SMALL)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*file'"):
        write_file(path, "Test", Contents({}, {}))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@posix
def test_replacing_keeps_permissions_links_and_mapped_readers(path):
    link, old = path.with_name("link"), read(path, mapped=True)
    link.symlink_to(path)
    path.chmod(0o640)
    write_file(link, "Test", Contents({}, {}))
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert read(path) == ({}, {})
    assert old.arrays["a"].tolist() == SMALL.arrays["a"].tolist()
