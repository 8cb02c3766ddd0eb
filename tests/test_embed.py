import numpy as np
import pytest
from PIL import Image

from speciesid import DataError, load


def test_features_of_one_photo_or_many(model, photos):
    own, paths = load(model), sorted(photos.glob("*/[01].png"))
    rows = own.embed(paths)
    assert rows.shape == (6, 64) and np.allclose(np.linalg.norm(rows, axis=1), 1, atol=0.01)
    arrays = np.stack([Image.open(path) for path in paths])
    for same in (paths[2], str(paths[2]), paths[2].read_bytes(), arrays[2]):
        assert own.embed(same) == pytest.approx(rows[2], abs=0.01)
    assert np.array_equal(own.embed(arrays), rows) and np.array_equal(own.embed(iter(paths)), rows)
    assert np.argsort(-rows @ rows.T)[:, 1].tolist() == [1, 0, 3, 2, 5, 4]
    assert own.embed([]).shape == (0, 64)
    with pytest.raises(DataError, match=r"Cannot read .*gone\.png"):
        own.embed([paths[0], photos / "gone.png"])
