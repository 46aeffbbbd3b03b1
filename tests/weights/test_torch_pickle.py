import pickle
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from kdet.errors import KdetError
from kdet.weights.state_dict import read_state_dict
from tests.weights.pth_files import READABLE, SAMPLES, mapping, pth, tensor, unzipped, value, zipped

both_formats = pytest.mark.parametrize("form", ["zip", "older"])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.pth").write_bytes(content)
        return read_state_dict(tmp_path / "a.pth")

    return read


@both_formats
def test_views_of_one_storage_become_separate_arrays(read, form):
    state = read(pth(mapping({"t": tensor((2, 2), (1, 2)), "odd": tensor((2,), (2,), 1)}), form))
    assert state["t"].tolist() == [[0, 2], [1, 3]]
    assert state["odd"].tolist() == [1, 3]
    assert not np.shares_memory(state["t"], state["odd"])


def test_reads_python_2s_ordered_dict(read):
    saved = b"ccollections\nOrderedDict\n]](U\x01w" + tensor() + b"ea\x85R}b"
    assert read(pth(saved, "older"))["w"].tolist() == [0, 1, 2, 3]


def test_reads_a_big_endian_file(read):
    saved = b"\x80\x02" + mapping({"w": tensor()}) + b"."
    data = np.arange(4, dtype=">f4").tobytes()
    array = read(zipped({"a/data.pkl": saved, "a/data/0": data, "a/byteorder": "big"}))["w"]
    np.testing.assert_array_equal(array, np.arange(4, dtype=np.float32), strict=True)


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_calls_a_function_is_refused_and_not_run(read, tmp_path, form, protocol):
    class MakesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(KdetError, match=r"a.pth asks for '_?io.open'.*nothing in it was run"):
        read(pth(pickle.dumps({"w": MakesFile()}, protocol)[2:-1], form))
    assert not (tmp_path / "ran").exists()


@both_formats
def test_a_whole_module_is_refused_with_the_fix(read, form):
    with pytest.raises(KdetError, match=r"torch.nn.modules.linear.Linear.*state_dict\(\)"):
        read(pth(b"ctorch.nn.modules.linear\nLinear\n)\x81", form))


IMPOSSIBLE = {
    "past the end": tensor((5,)),
    "offset": tensor(offset=1),
    "stride": tensor((2,), (4,)),
    "negative stride": tensor((2,), (-1,)),
    "negative offset": tensor(offset=-1),
    "negative shape": tensor((-1,)),
    "fractional shape": tensor((1.5,)),
    "fewer strides": tensor((2, 2)),
    "expanded to gigabytes": tensor((2**28,), (0,)),
    "huge but empty": tensor((0, 2**47, 2**47), (1, 1, 1)),
    "storage of gigabytes": tensor(count=2**28),
    "two sizes of a storage": tensor(count=5) + tensor() + b"\x86",
    "bytes of gigabytes": b"B\xff\xff\xff\x7f",
    "far memo slot": b"Nr\xff\xff\xff\x7fR",
    "deep key": b"})" + b"\x85" * 2000 + b"Ns",
    "attributes on a stand-in": b"ctorch._utils\n_rebuild_tensor_v2\n" + value({"a": 1}) + b"b",
    "instance": b"(ibuiltins\nobject\n",
    "extension code": b"\x82\x01",
}


@both_formats
@pytest.mark.parametrize("case", IMPOSSIBLE)
def test_an_impossible_file_is_refused_in_little_memory(read, form, case):
    content = pth(mapping({"w": IMPOSSIBLE[case]}), form, 2**28 if "storage of" in case else 4)
    tracemalloc.start()
    try:
        with pytest.raises(KdetError, match=r"a.pth is (damaged|truncated)"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_many_modest_tensors_count_together(read):
    with pytest.raises(KdetError, match="far more data"):
        read(pth(mapping({f"w{i}": tensor((2**20,), (0,)) for i in range(50)})))


def test_a_missing_storage_is_named(read):
    with pytest.raises(KdetError, match="'data/0' is missing"):
        read(zipped({"a/data.pkl": b"\x80\x02" + mapping({"w": tensor()}) + b"."}))


@pytest.mark.parametrize("name", ["tensors_zip.pth", "tensors_older.pth", "tensors.safetensors"])
def test_a_file_cut_anywhere_is_called_truncated(read, name):
    data = (SAMPLES / name).read_bytes()
    for length in (*range(16, len(data), 29), len(data) - 1):
        with pytest.raises(KdetError, match=f"truncated at {length:,} bytes"):
            read(data[:length])


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other, length = rng.randrange(len(data)), rng.randrange(len(data)), rng.randint(1, 12)
        match rng.randrange(6):
            case 0:
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at] = rng.choice(b"()]}NRQabehjqrstu\x85\x86\x87\x88\x93\x94\x00\xff")
            case 2:
                data[at : at + length] = rng.randbytes(length)
            case 3:
                data[at : at + length] = b"\xff" * length
            case 4:
                data[at : at + length] = data[other : other + 1]
            case 5:
                data[at:at] = data[other : other + length]
    return bytes(data)


@pytest.mark.filterwarnings("ignore:invalid .*escape:DeprecationWarning")
@pytest.mark.parametrize("rounds", [120, pytest.param(2500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", READABLE)
def test_a_mutated_file_is_read_or_raises_kdet_error(read, name, rounds):
    rng = random.Random(f"{name}{rounds}")
    data = (SAMPLES / name).read_bytes()
    members = unzipped(SAMPLES / name) if "zip" in name else {}
    saved = next((member for member in members if member.endswith("data.pkl")), None)
    outcomes = Counter()
    for _ in range(rounds):
        # Zipping a changed pickle afresh takes it past the checksum.
        if saved and rng.random() < 0.6:
            content = zipped({**members, saved: mutate(members[saved], rng)})
        else:
            content = mutate(data, rng)
        try:
            assert all(isinstance(array, np.ndarray) for array in read(content).values())
            outcomes["read"] += 1
        except KdetError as error:
            assert "a.pth" in str(error)
            outcomes["refused"] += 1
    assert outcomes["read"] and outcomes["refused"]
