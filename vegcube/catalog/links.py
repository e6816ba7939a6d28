"""Follow STAC's links: resolve an href, and walk a static catalogue."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from vegcube.catalog.network import get_json, in_parallel, is_remote, redact
from vegcube.catalog.providers import Provider
from vegcube.catalog.remote import Mirror
from vegcube.cube.errors import InputError

Item = dict[str, Any]  # With the key "home": the document that its hrefs are relative to.

MOST_ITEMS = 1_000_000


def links(document: Mapping[str, Any], *relations: str) -> Iterator[str]:
    return (link["href"] for link in document.get("links", ()) if link.get("rel") in relations)


def local_path(href: str) -> str:
    return url2pathname(urlsplit(href).path) if href.startswith("file://") else href


def resolve(href: str, home: str) -> str:
    """An href as seen from the document that holds it. A remote one can't point at our disk.

    >>> resolve("../red.tif", "s3://bucket/scenes/one/item.json")
    's3://bucket/scenes/red.tif'
    """
    if is_remote(href):
        return href
    if not is_remote(home):
        # pathlib would follow links, and is slow on a million assets.
        folder = os.path.dirname(home)  # noqa: PTH120
        return os.path.abspath(os.path.join(folder, local_path(href)))  # noqa: PTH100, PTH118
    if href.startswith("/vsi") or urlsplit(href).scheme:
        raise InputError(
            f"{redact(home)} points at the local file {redact(href)}. A remote catalogue may "
            "not do that; serve the files too, or open the catalogue from disk."
        )
    scheme, rest = home.split(":", 1)  # urljoin knows nothing of buckets.
    return scheme + urljoin(f"http:{rest}", href).removeprefix("http")


def read_document(href: str, provider: Provider) -> dict[str, Any]:
    """A catalogue, a collection, an item or a list of items."""
    try:
        if href.startswith("http"):
            document = get_json(href, provider)
        elif is_remote(href):
            with closing(Mirror(href, provider)) as mirror:
                mirror.fetch()
                document = json.loads(Path(mirror.path).read_bytes())
        else:
            document = json.loads(Path(href).read_bytes())
    except (FileNotFoundError, IsADirectoryError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(
            f"Cannot read {href} as STAC: {error}. For rasters, use open_files."
        ) from None
    if not (isinstance(document, dict) and document.keys() & {"links", "features", "assets"}):
        raise InputError(f"{redact(href)} is not a STAC catalogue or item; check the source.")
    return document


def walk(root: dict[str, Any], home: str, provider: Provider) -> Iterator[Item]:
    """The items in and below a document, one level of links at a time."""
    level, seen = {home: root}, {home}
    each = in_parallel if is_remote(home) else map
    while level:
        below = []
        for href, document in level.items():
            alone = document.get("type") == "Feature"
            for item in [document] if alone else document.get("features", ()):
                yield {**item, "home": href}
            # A page that was saved to disk stands by itself; one on a server has more behind it.
            paged = ["next"] if is_remote(href) and document.get("features") else []
            below += [resolve(link, href) for link in links(document, "child", "item", *paged)]
        new = [href for href in dict.fromkeys(below) if href not in seen]
        seen.update(new)
        if len(seen) > MOST_ITEMS:
            raise InputError(f"The catalogue has over {MOST_ITEMS:,} entries; give a part of it.")
        level = dict(zip(new, each(lambda href: read_document(href, provider), new), strict=True))
