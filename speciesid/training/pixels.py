"""Training photos, decoded once into a file that the system keeps in memory if there is room."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path

import numpy as np

from speciesid.errors import ImageError, writing
from speciesid.images.decode import Pixels, load_pixels
from speciesid.inference.pipeline import attempt, map_ahead
from speciesid.progress import track
from speciesid.training.features import vanished
from speciesid.training.folds import Labels


class PixelFile:
    """It is read and not mapped, since Windows cannot delete a file while any view of it lives."""

    def __init__(self, file: BufferedRandom, size: int) -> None:
        self._file, self._size = file, size

    def __getitem__(self, positions: Labels) -> Pixels:
        batch = np.empty((len(positions), self._size, self._size, 3), np.uint8)
        for photo, position in zip(batch, positions.tolist(), strict=True):
            self._file.seek(position * photo.nbytes)
            self._file.readinto(photo.data)
        return batch


@contextmanager
def decoded_into(path: Path, photos: Sequence[Path], size: int) -> Iterator[PixelFile]:
    with writing(path), path.open("w+b") as file:
        results = map_ahead(lambda photo: attempt(load_pixels, photo, size), photos)
        for result, photo in zip(track(results, len(photos), "Decoding"), photos, strict=True):
            if isinstance(result, ImageError):
                raise vanished(photo, result)
            file.write(result.data)
        file.flush()
        yield PixelFile(file, size)
