"""Decoding an aerial image file to 8-bit RGB."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import PREFIXES, ImageFileDirectory_v2

from zoo.core import limits
from zoo.core.errors import ZooError
from zoo.core.io.location import wrap_read_errors

PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")  # Images from the web often have the wrong suffix.
GDAL_COMPRESSIONS = (34887, 50001)  # LERC and WebP, which Pillow does not decode in a TIFF.
SIZE_LIMIT_HINT = "Map it with `zoo predict --chip-size`, split it into tiles, or classify its pixels as a scene."
GDAL_METADATA_TAG = 42112
HEADER_BYTES = 26
ORIENTATIONS = {2: (0, True), 3: (2, False), 4: (2, True), 5: (3, True), 6: (3, False), 7: (1, True), 8: (1, False)}
"""For each EXIF orientation, the anticlockwise quarter turns, and whether a horizontal flip follows."""


def read_image(path: Path, content: bytes | None = None) -> Image.Image:
    """Returns the image in 8-bit RGB, with its EXIF orientation applied. `content` is the file's bytes, if loaded."""
    with wrap_read_errors(path, "an image"), path.open("rb") if content is None else BytesIO(content) as file:
        try:
            image, orientation = _decode_image(file, path)
        except Image.DecompressionBombError as error:  # Pillow's limit is higher than MAX_IMAGE_PIXELS.
            raise ZooError(
                f"{path} is over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. {SIZE_LIMIT_HINT}"
            ) from error
        except UnidentifiedImageError as error:
            raise ZooError(f"{path} is damaged or is not an image. Copy it again, or remove it.") from error
    image.info = {}  # `exif_transpose` rewrites all metadata, which fails for some cameras.
    image.getexif()[Tag.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


def is_plain_image(content: bytes) -> bool:
    """Returns whether `read_image` loses nothing of the file: it has neither a high bit depth nor further bands."""
    if not content.startswith(tuple(PREFIXES)):
        return not _is_16_bit_png(content)
    tags = _read_tiff_tags(BytesIO(content), content)
    has_band_metadata = any(word in tags.get(GDAL_METADATA_TAG, "").lower() for word in ("description", "wavelength"))
    max_band_count = {2: 0 if has_band_metadata else 3, 5: 4, 6: 3}.get(tags.get(Tag.PhotometricInterpretation, 1), 1)
    return not _exceeds_8_bit_bands(tags, max_band_count)


def orient_array[T: np.generic](values: NDArray[T], content: bytes) -> NDArray[T]:
    """Applies the EXIF orientation of the TIFF or PNG file `content` to its `values` (bands, H, W)."""
    if content.startswith(tuple(PREFIXES)):
        orientation = _read_tiff_tags(BytesIO(content), content).get(Tag.Orientation)
    else:
        with Image.open(BytesIO(content), formats=PILLOW_FORMATS) as image:
            orientation = image.getexif().get(Tag.Orientation)
    turn_count, is_flipped = ORIENTATIONS.get(orientation or 1, (0, False))
    return np.ascontiguousarray(np.rot90(values, turn_count, (1, 2))[..., :: -1 if is_flipped else 1])


def _decode_image(file: BinaryIO, path: Path) -> tuple[Image.Image, int]:
    """Returns the RGB image, and the EXIF orientation that the caller must apply."""
    header = file.read(HEADER_BYTES)
    if header.startswith(tuple(PREFIXES)):
        tags = _read_tiff_tags(file, header)
        _check_image_size(tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0), path)
        max_band_count = 4 if tags.get(Tag.PhotometricInterpretation, 1) in (2, 5, 6) else 1  # RGB, CMYK, YCbCr
        if _exceeds_8_bit_bands(tags, max_band_count) or tags.get(Tag.Compression) in GDAL_COMPRESSIONS:
            return _decode_with_gdal(file), tags.get(Tag.Orientation, 1)
    with Image.open(file, formats=PILLOW_FORMATS) as image:
        _check_image_size(*image.size, path)
        image.info.pop("transparency", None)
        rgb_image = _decode_with_gdal(file) if _is_16_bit_png(header) else image.convert("RGB")
        return rgb_image, image.getexif().get(Tag.Orientation, 1)


def _exceeds_8_bit_bands(tags: ImageFileDirectory_v2, max_band_count: int) -> bool:
    return bool(max(tags.get(Tag.BitsPerSample, [1])) > 8 or tags.get(Tag.SamplesPerPixel, 1) > max_band_count)


def _is_16_bit_png(header: bytes) -> bool:
    return header.startswith(b"\x89PNG") and header[24:25] == b"\x10"


def _read_tiff_tags(file: BinaryIO, header: bytes) -> ImageFileDirectory_v2:
    """Returns the tags without opening the image, because Pillow opens only some TIFF variants."""
    tags = ImageFileDirectory_v2(header[: 16 if b"+" in header[2:4] else 8])  # BigTIFF's header is longer.
    file.seek(tags.next)
    tags.load(file)
    return tags


def _check_image_size(width: int, height: int, path: Path) -> None:
    limits.check_limit(width * height, limits.MAX_IMAGE_PIXELS, f"Pixels in {path}", SIZE_LIMIT_HINT)


def _decode_with_gdal(file: BinaryIO) -> Image.Image:
    from zoo.core.io.high_bit_depth import read_high_bit_depth_image

    file.seek(0)
    return read_high_bit_depth_image(file)
