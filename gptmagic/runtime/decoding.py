"""Reads what should be UTF-8 so that different bytes never become the same text."""

import codecs

NOT_UTF8 = (
    "is not all UTF-8, so the other bytes were read as Windows-1252 (Latin-1). "
    "If it has another encoding, convert it, as with `iconv -t UTF-8`."
)
AS_WESTERN = "gptmagic.western"  # the name of an error handler


def _read_as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    # Windows-1252 leaves five bytes undefined, which Latin-1 has.
    return "".join(bytes([b]).decode("cp1252", "ignore") or chr(b) for b in stray), error.end


codecs.register_error(AS_WESTERN, _read_as_western)


def decode(data: bytes) -> tuple[str, bool]:
    """The text of `data`, and whether its encoding had to be guessed."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8"), False
    except UnicodeDecodeError:
        return data.decode(errors=AS_WESTERN), True


def decode_part(data: bytes, errors: str = AS_WESTERN) -> str:
    """The text of a part of a stream, without the halves of characters at its ends."""
    start = next((at for at, byte in enumerate(data[:3]) if not 0x80 <= byte < 0xC0), 3)
    return codecs.getincrementaldecoder("utf-8")(errors).decode(data[start:])


def is_part_of_utf8(data: bytes) -> bool:
    try:
        decode_part(data, "strict")
    except UnicodeDecodeError:
        return False
    return True
