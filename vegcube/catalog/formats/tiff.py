"""A TIFF's layout: which bytes a window needs, and how to decode the commonest kind of them."""

import bisect
import functools
import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import tifffile
from isal import isal_zlib
from numpy.typing import NDArray

from vegcube.cube.grid import Window
from vegcube.cube.kernels import decoding

Span = tuple[int, int]  # The start and the stop of some bytes.
Take = Callable[[int, int], bytes]  # Gives a span.
Source = Callable[[int, int], Any]  # Gives bytes by their start and size.

_GAP_BYTES = 2**10  # Spans this close are fetched as one; a COG puts 8 bytes between blocks.
_DEFLATE = tifffile.COMPRESSION.ADOBE_DEFLATE, tifffile.COMPRESSION.DEFLATE
_ADD_UP = {8: decoding.add_up_bytes, 16: decoding.add_up_words}
_BLOCK_TAGS = 273, 279, 324, 325  # The offsets and sizes of strips, and of tiles.
_STATISTICS = re.compile(rb'<Item name="STATISTICS_[^<]*</Item>')


class Tiff:
    """The first image of an open file."""

    def __init__(self, file: IO[bytes], size: int | None = None) -> None:
        self._file = file
        self._latest: dict[int, NDArray] = {}  # A small file is often sampled, and then read.
        try:
            pages = tifffile.TiffFile(file, name="image.tif", size=size).pages
            self._page: Any = pages.first
            # Without nodata, GDAL looks through all the images for a mask.
            others: list[Any] = [] if "GDAL_NODATA" in self._page.tags else list(pages)
        except (tifffile.TiffFileError, IndexError, struct.error) as error:
            raise OSError(str(error)) from None
        # Tags that are cut off are passed over, and the file would then seem to lack a CRS.
        if max(self._page.dataoffsets, default=math.inf) > self._page.parent.filehandle.size:
            raise OSError("its pixels lie past its end")
        self._masks = [page for page in others if page.is_mask and not page.is_reduced]

    def tag_spans(self) -> list[Span]:
        """The bytes that GDAL needs to open the file, beyond those that were read to get here."""
        tags = (tag for page in (self._page, *self._masks) for tag in page.tags)
        return [(tag.valueoffset, tag.valueoffset + tag.valuebytecount) for tag in tags]

    def signature(self) -> bytes | None:
        """What files share if they differ only in their pixels. None if it has no position."""
        tags = self._page.tags
        placed = "ModelTiepointTag" in tags or "ModelTransformationTag" in tags
        if not (placed and "GeoKeyDirectoryTag" in tags):
            return None
        values = (
            b" %d " % tag.code + self._bytes(tag.valueoffset, tag.valuebytecount)
            for tag in tags
            if tag.code not in _BLOCK_TAGS
        )
        return _STATISTICS.sub(b"", b"".join(values))

    def block_spans(self, bands: list[int], window: Window) -> list[Span]:
        """The bytes of the blocks that a window touches, with neighbours joined."""
        alpha = [self._page.samplesperpixel - 1] if any(self._page.extrasamples) else []
        blocks = {
            (page.dataoffsets[number], page.databytecounts[number])
            for page in (self._page, *self._masks)
            for plane in {band % _planes(page) for band in (*bands, *alpha)}
            for number, _ in _blocks(page, plane, window)
        }
        spans: list[Span] = []
        for start, size in sorted(blocks):
            if spans and start <= spans[-1][1] + _GAP_BYTES:
                spans[-1] = spans[-1][0], max(spans[-1][1], start + size)
            elif size:
                spans.append((start, start + size))
        return spans

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether `read` can decode it, as it can the big archives' COGs."""
        page = self._page
        differenced = (
            page.predictor == 2 and page.bitspersample in _ADD_UP and page.samplesperpixel == 1
        )
        return (
            page.compression in _DEFLATE
            and (page.predictor == 1 or differenced)
            and page.parent.byteorder == "<"
            and page.dtype is not None
            and page.dtype.itemsize * 8 == page.bitspersample
            and all(page.databytecounts)
            and not (self._masks or any(page.extrasamples))
        )

    def read(self, bands: list[int], window: Window, take: Take | None = None) -> NDArray:
        """Decode a window. GDAL takes half as long again, mostly to copy through its cache.

        The bytes come from the file, or else each of the `block_spans` from `take`.
        """
        source = _taken(self.block_spans(bands, window), take) if take else self._bytes
        page = self._page
        out = np.empty((len(bands), *window.shape), page.dtype)
        separate = _planes(page) > 1
        for place, plane in enumerate(bands if separate else [0]):
            for number, block in _blocks(page, plane, window):
                if number not in self._latest:
                    self._latest = {number: self._inflate(number, block, source)}
                values, part = self._latest[number], block.clip(window)
                assert part
                (rows, columns), inside = part.within(block).slices, part.within(window)
                if page.predictor == 2:
                    unsigned, add_up = f"u{out.itemsize}", _ADD_UP[page.bitspersample]
                    steps = values[rows, :, 0].view(unsigned)
                    sums = out.view(unsigned)[:, inside.slices[0]]
                    add_up(steps, columns.start, columns.stop, inside.left, sums[0])
                    sums[1:] = sums[0]
                elif separate:
                    out[place][inside.slices] = values[rows, columns, 0]
                else:
                    for target, band in zip(out, bands, strict=True):
                        target[inside.slices] = values[rows, columns, band]
        return out

    def _inflate(self, number: int, block: Window, source: Source) -> NDArray:
        """A block as rows, columns and samples. The last strip may be short."""
        page = self._page
        shape = -1, block.width, page.samplesperpixel // _planes(page)
        packed = source(page.dataoffsets[number], page.databytecounts[number])
        size = block.height * block.width * shape[2] * page.dtype.itemsize
        try:
            values = np.frombuffer(isal_zlib.decompress(packed, bufsize=size + 1), page.dtype)
            values = values.reshape(shape)
        except (isal_zlib.error, ValueError) as error:  # type: ignore[misc]
            raise OSError(f"block {number}: {error}") from None
        if len(values) < min(block.height, page.imagelength - block.top):
            raise OSError(f"block {number} is too short")
        return values

    def _bytes(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


def _taken(spans: list[Span], take: Take) -> Source:
    contents = [memoryview(take(*span)) for span in spans]

    def source(start: int, size: int) -> memoryview:
        number = bisect.bisect(spans, start, key=lambda span: span[0]) - 1
        return contents[number][start - spans[number][0] :][:size]

    return source


def _planes(page: Any) -> int:
    return page.samplesperpixel if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE else 1


def _blocks(page: Any, plane: int, window: Window) -> Iterator[tuple[int, Window]]:
    """The number and the pixels of each tile or strip under a window."""
    height, width = page.rowsperstrip, page.imagewidth
    if page.is_tiled:
        height, width = page.tilelength, page.tilewidth
    down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
    rows, columns = window.slices
    for row in range(rows.start // height, -(-rows.stop // height)):
        for column in range(columns.start // width, -(-columns.stop // width)):
            number = (plane * down + row) * across + column
            yield number, Window(row * height, column * width, height, width)
