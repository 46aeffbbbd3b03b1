"""Files that torch wrote, and files that it never would."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parent / "samples"
READABLE = [
    "tensors_zip.pth",
    "tensors_older.pth",
    "tensors.safetensors",
    "checkpoint_zip.pth",
    "checkpoint_older.pth",
    "checkpoint_zip4.pth",
    "checkpoint_older4.pth",
]


def assert_as_torch_read_it(state, file):
    with np.load(file.with_name(file.stem.split("_")[0] + ".npz")) as expected:
        assert sorted(state) == sorted(expected)
        for name, array in state.items():
            np.testing.assert_array_equal(array, expected[name], err_msg=name, strict=True)


def zipped(members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return buffer.getvalue()


def unzipped(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def value(plain):
    """The pickle instructions that push a plain value."""
    return pickle.dumps(plain, protocol=2)[2:-1]


def tensor(shape=(4,), strides=(1,), offset=0, count=4):
    """The instructions that push a view of the storage "0"."""
    storage = b"(" + value("storage") + b"ctorch\nFloatStorage\n"
    storage += value("0") + value("cpu") + value(count) + b"tQ"
    arguments = b"".join(map(value, (offset, shape, strides, False, {})))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + arguments + b"tR"


def mapping(entries):
    return b"}(" + b"".join(value(key) + pushed for key, pushed in entries.items()) + b"u"


def pth(instructions, form="zip", count=4):
    """A file around a pickle, whose storage "0" holds 0, 1, 2, 3 and claims `count` elements."""
    saved, data = b"\x80\x02" + instructions + b".", np.arange(4, dtype="<f4").tobytes()
    if form == "zip":
        return zipped({"a/data.pkl": saved, "a/data/0": data})
    header = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
    return header + saved + pickle.dumps(["0"], 2) + count.to_bytes(8, "little") + data
