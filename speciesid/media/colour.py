"""Every pixel format, brought to 8-bit sRGB as a viewer would show it."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from speciesid.errors import ImageError

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_8_bit(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale samples to 0..255. Types with no fixed range get the smallest usual one that fits."""
    if values.dtype == np.uint8:
        return values
    kind = values.dtype.kind
    if (
        kind not in "buif"
        or not np.isfinite(values).all()
        or values.min() < (-0.2 if kind == "f" else 0)  # Resampling undershoots 0 a little.
        or values.max() > 65535
    ):
        raise ImageError(
            f"these {values.dtype} values are not pixels: expected 0 to 1, 255 or 65535, "
            "with no normalisation applied"
        )
    if kind == "u" and values.itemsize == 2:
        white = 65535
    elif kind in "bf" and values.max() < 1.5:  # Resampling overshoots 1 a little.
        white = 1
    else:
        white = 255 if values.max() <= 255 else 65535
    scaled: NDArray[np.float32] = values.astype(np.float32) * (255 / white)
    return scaled.round().clip(0, 255).astype(np.uint8)


def flatten(image: Image.Image) -> Image.Image:
    """An opaque 8-bit image in RGB or CMYK. Transparent parts become white."""
    if image.mode.startswith(("I", "F")):  # Pillow's convert() would clip these to white.
        values = np.asarray(image)
        grey = to_8_bit(values)
        if "transparency" in image.info:
            grey = np.where(values == image.info["transparency"], np.uint8(255), grey)
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        rgba = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), rgba)
    return image if image.mode in {"RGB", "CMYK"} else image.convert("RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    transform = _transform(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in (source.profile.profile_description or ""):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        # Viewers too ignore a profile that is damaged or describes another colour space.
        return None
