"""Makes images into what a model sees as a person would: upright, and with 8 bits a channel."""

import io
import math
from array import array
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION = 0x0112
_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}
_WHITE = 255


def encode(image: "Image", *, keeps_jpeg: bool = False) -> bytes:
    """A PNG. With `keeps_jpeg` a photograph stays a JPEG, which is many times smaller."""
    from PIL import ImageOps

    is_photo = keeps_jpeg and image.format in {"JPEG", "MPO"}
    image.load()  # which turns a TIFF upright
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        image = _in_8_bits(image)
    if image.mode not in _PNG_MODES and not (is_photo and image.mode == "CMYK"):
        image = image.convert("RGB")
    buffer = io.BytesIO()
    if is_photo:
        image.save(buffer, "JPEG")
    else:
        image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_pages(content: bytes) -> list[bytes]:
    """Each page of an image file. Raises `ValueError` if Pillow cannot read the file."""
    from PIL import Image, ImageSequence, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(content)) as image:
            pages = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
            return [encode(page) for page in pages]
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or Pillow does not know its format") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise ValueError(str(error).rstrip(".")) from None


def _in_8_bits(image: "Image") -> "Image":
    """Pillow would cut all values to 0..255, which leaves most deep images white or black."""
    image = image.convert("F")
    low, high = cast(tuple[float, float], image.getextrema())
    if not math.isfinite(high - low):
        finite = array("f", filter(math.isfinite, array("f", image.tobytes())))
        low, high = min(finite, default=0), max(finite, default=0)
    if low == high or (low >= 0 and _WHITE / 2 < high <= _WHITE):
        return image.convert("RGB")
    scale = _WHITE / (high - low)
    return image.point(lambda value: value * scale + (0.5 - low * scale)).convert("L")
