"""Features of photos already seen, keyed by the network and the photo's contents."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from speciesid.errors import SpeciesIdError
from speciesid.store.cache import cache_folder
from speciesid.store.classifier import Floats


class FeatureCache:
    def __init__(self, network_key: str) -> None:
        self._path = cache_folder("features") / f"{network_key}.sqlite"

    def read(self, digests: list[str]) -> dict[str, Floats]:
        """The features that are cached and whole."""
        query = "SELECT vector, checksum FROM features WHERE digest = ?"
        with self._transaction() as database:
            rows = {digest: database.execute(query, (digest,)).fetchone() for digest in digests}
        return {
            digest: np.frombuffer(row[0], np.float32)
            for digest, row in rows.items()
            if row and zlib.crc32(row[0]) == row[1]
        }

    def write(self, vectors: dict[str, Floats]) -> None:
        rows = [(digest, v.tobytes(), zlib.crc32(v.tobytes())) for digest, v in vectors.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS features "
                    "(digest TEXT PRIMARY KEY, vector BLOB, checksum INTEGER)"
                )
                yield database
        except sqlite3.Error as error:
            raise SpeciesIdError(
                f"Cannot use the feature cache ({error}). Delete {self._path}, or set "
                "SPECIESID_CACHE to a writable folder with free space."
            ) from error
