"""Downloading a task's photos, and unpacking zip files safely."""

import hashlib
import shutil
import zipfile
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from speciesid.errors import DataError, describe
from speciesid.files import atomic_file
from speciesid.models.cache import cache_folder, cache_key
from speciesid.plugin.contracts import Archive
from speciesid.progress import shows_bars

_MEGABYTE = 2**20
# Photos hardly compress, so a zip that grows this much holds something else.
_MOST_GROWTH = 100
_MOST_FILES = 1_000_000
_UTF8_FLAG = 0x800


def download(archive: Archive) -> Path:
    """The cached copy of the archive. Nothing is kept unless its hash is right."""
    path = cache_folder("archives") / f"{cache_key(archive.hash)}.zip"
    if path.exists() and _hash_like(archive.hash, path) == archive.hash:
        return path
    with atomic_file(path) as file:
        _fetch(archive, file)
        file.flush()
        if (found := _hash_like(archive.hash, Path(file.name))) != archive.hash:
            raise DataError(f"{archive.url} has the hash {found}, not {archive.hash}.")
    return path


def _fetch(archive: Archive, file: BinaryIO) -> None:
    from urllib.request import urlopen

    from pooch import HTTPDownloader
    from tqdm import tqdm

    class Limited(tqdm):  # type: ignore[misc]
        def update(self, count: int) -> None:
            if max(file.tell(), self.total) > archive.most_megabytes * _MEGABYTE:
                raise DataError(f"{archive.url} is larger than {archive.most_megabytes} MB.")
            super().update(count)

    try:
        if archive.url.startswith("file:"):
            with urlopen(archive.url) as local:
                return shutil.copyfileobj(local, file)
        with Limited(
            total=1, unit="B", unit_scale=True, leave=False, disable=not shows_bars()
        ) as bar:
            HTTPDownloader(progressbar=bar, chunk_size=_MEGABYTE)(archive.url, file, None)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot download {archive.url}: {describe(error)}.") from error


def _hash_like(expected: str, path: Path) -> str:
    kind = expected.partition(":")[0]
    start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git" else hashlib.sha256()
    with path.open("rb") as file:
        return f"{kind}:{hashlib.file_digest(file, lambda: start).hexdigest()}"


def unpack(path: Path, folder: Path) -> None:
    """Extract into `folder`. zipfile writes links as plain files, and no more than declared."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > _MOST_FILES or size > _MOST_GROWTH * path.stat().st_size + _MEGABYTE:
                raise DataError(
                    f"{path} unpacks to over {_MOST_FILES:,} files or {_MOST_GROWTH} times its "
                    "size. If you trust it, unpack it yourself and pass the folder."
                )
            folder.mkdir()
            if size > shutil.disk_usage(folder).free:
                raise DataError(f"There is no room in {folder.parent} to unpack {path}.")
            for member in members:
                name = PureWindowsPath(member.filename)  # Reads both kinds of slash.
                if name.anchor or ".." in name.parts:
                    raise DataError(f"{path} has an entry outside its folder: {member.filename}.")
                member.filename = _real_name(path, member)
                if not member.is_dir() and (folder / member.filename).exists():
                    raise DataError(f"{path} has two entries named {member.filename}.")
                archive.extract(member, folder)
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot unpack {path} into {folder.parent}: {error}.") from error
    except Exception as error:  # zipfile passes on the errors of each decompressor.
        raise DataError(f"Cannot unpack {path}: {describe(error)}.") from error


def _real_name(path: Path, member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without marking them. Windows may use a code page, and not say
    which: that matters only for folders, whose names become classes."""
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        try:
            name = name.encode("cp437").decode()
        except UnicodeEncodeError:  # zipfile found the name in a Unicode field.
            pass
        except UnicodeDecodeError as error:
            if not name.replace("\\", "/").rpartition("/")[0].isascii():
                raise DataError(
                    f"{path} has folder names in an old Windows encoding and not in UTF-8, so they "
                    f"would be garbled ({name}). Unpack it on Windows, and pass the folder."
                ) from error
    return name.replace("\\", "/")
