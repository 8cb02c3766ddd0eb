"""Training photos, decoded once into a file that the system keeps in memory if there is room."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path

import numpy as np

from speciesid.data.features import of_every_photo
from speciesid.errors import writing
from speciesid.media.decode import Pixels
from speciesid.models.vectors import Labels
from speciesid.records import Observation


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
def decoded_into(path: Path, photos: Sequence[Observation], size: int) -> Iterator[PixelFile]:
    with writing(path), path.open("w+b") as file:
        for pixels in of_every_photo(iter, photos, size, 4, "Decoding"):
            file.write(pixels.data)
        file.flush()
        yield PixelFile(file, size)
