"""Small copies of photos for the page. They carry no metadata."""

import hashlib
from pathlib import Path

from speciesid.errors import ImageError
from speciesid.images.box import WHOLE, Box
from speciesid.images.decode import load_thumbnail
from speciesid.images.find import DRAWN
from speciesid.store.atomic import atomic_file

_SIDE = 384


def thumbnail(photo: Path, box: Box | None, folder: Path) -> str | None:
    """The file's name in `folder`, or None if the photo cannot be read. It is made only once."""
    try:
        status = photo.stat()
    except (OSError, ValueError):
        return None
    identity = ascii([str(photo), status.st_size, status.st_mtime_ns, box])
    path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.jpg"
    if not path.exists():
        try:
            image = load_thumbnail(photo, _SIDE, box or WHOLE)
        except ImageError:
            return None
        with atomic_file(path, durable=False) as file:
            image.save(file, "JPEG", quality=80, comment=DRAWN)
    return path.name
