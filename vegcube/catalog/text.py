"""Text files, however they were saved."""

import bz2
import gzip
import re
import unicodedata
from pathlib import Path
from typing import Any

import charset_normalizer

from vegcube.cube.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
_PACKED: dict[str, Any] = {".gz": gzip.decompress, ".bz2": bz2.decompress}


def read_text(file: Path, encoding: str | None = None) -> str:
    """A file's text, with plain line ends and spaces. By default it is Unicode or Western."""
    try:
        content = _PACKED.get(file.suffix.lower(), bytes)(file.read_bytes())
        text: Any = (
            content.decode(encoding)
            if encoding
            else charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
        )
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {file} ({error}); check the path and the file.") from None
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot read {file} ({error}); check the encoding.") from None
    if text is None:
        raise InputError(f"{file} is not text; save it as UTF-8.")
    text = unicodedata.normalize("NFC", str(text)).lstrip("\ufeff").rstrip("\x1a")
    return re.sub("\r\n?", "\n", text).replace("\xa0", " ")
