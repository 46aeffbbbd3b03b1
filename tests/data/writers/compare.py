import numpy as np


def assert_same(written, source, *, pixels=0):
    """The same images in any order, told apart by id, with the same named boxes."""
    by_id = {sample.id: sample for sample in written}
    assert sorted(by_id) == sorted(sample.id for sample in source)
    for index, old in enumerate(source):
        new = by_id[old.id]
        assert new.size == old.size
        assert [written.classes[i] for i in new.labels] == [source.classes[i] for i in old.labels]
        np.testing.assert_allclose(new.boxes, old.boxes, atol=0.002)
        if index < pixels:
            np.testing.assert_array_equal(new.image, old.image)
