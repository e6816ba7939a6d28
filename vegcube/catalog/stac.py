"""Find STAC items: by searching an API, by walking a static catalogue, or as given."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from vegcube.catalog.area import Area
from vegcube.catalog.links import (
    MOST_ITEMS,
    Item,
    links,
    local_path,
    read_document,
    resolve,
    walk,
)
from vegcube.catalog.network import get_json, is_remote, redact
from vegcube.catalog.products import Product, words
from vegcube.catalog.providers import Provider
from vegcube.cube.dates import Span
from vegcube.cube.errors import InputError, ReadError, suggest

__all__ = ["Item", "find_items", "resolve"]

_IDLE_PAGES = 5  # Pages in a row with nothing new, after which a search is going in circles.
_MOST_COLLECTIONS = 10_000


def find_items(
    source: Any, product: Product | None, collection: str | None, area: Area | None, span: Span
) -> tuple[list[Item], Provider]:
    """The source's items, each once and with the `home` that it came from; and who serves them."""
    if not (provider := _provider_of(source)):
        items, provider = _given(source)
        return _distinct(items, collection), provider
    if provider.collections and product and not collection:
        collection = provider.collection(product.name) or _not_served(provider, product)
    home = provider.url
    root = read_document(home, provider)
    if is_remote(home) and root.get("type") == "Collection" and any(links(root, "items")):
        collection, home = root["id"], resolve(next(links(root, "root"), ".."), home)
        root = read_document(home, provider)
    if not (is_remote(home) and any("search" in name for name in root.get("conformsTo", ()))):
        return _distinct(walk(root, home, provider), collection), provider
    if provider.name in Provider.built_in() and area is None:
        raise InputError(f"{provider.name} covers the world; give an aoi, or a grid as like.")
    collection = collection or _collection(_endpoint(root, home, "data"), provider, product)
    boxes = area.boxes() if area else [None]
    found = (item for box in boxes for item in _search(root, home, provider, collection, box, span))
    return _distinct(found, None), provider


def _provider_of(source: Any) -> Provider | None:
    """Whose catalogue a name, a declaration, a URL or a path stands for."""
    if isinstance(source, Provider) or (isinstance(source, Mapping) and "type" not in source):
        if not is_remote((provider := Provider.of(source)).url):
            raise InputError("The provider needs a url, such as https://example.org/stac.")
        return provider
    if isinstance(source, str) and Provider.spelled(source):
        return Provider.of(source)
    if not isinstance(source, str | os.PathLike):
        return None
    if is_remote(href := os.fspath(source)):
        return Provider.serving(href)
    path = Path(local_path(href)).expanduser().absolute()
    for root in path, path / "catalog.json", path / "collection.json", path / "item.json":
        if root.is_file():
            return Provider(url=str(root))
    if path.is_dir():
        raise InputError(
            f"{path} holds no catalog.json; give the catalogue's file, or read it as files."
        )
    raise InputError(
        f"{redact(href)} is not a file, a URL or a provider. {suggest(href, Provider.built_in())}"
    )


def _not_served(provider: Provider, product: Product) -> str:
    others = [name for name in Provider.built_in() if Provider.of(name).collection(product.name)]
    fix = f"Use {' or '.join(others)}, or name" if others else "Name"
    raise InputError(
        f"{provider.name or provider.url} has no {product.name or 'such product'} that we know of. "
        f"{fix} its collection."
    )


def _given(source: Any) -> tuple[list[Item], Provider]:
    """Items, or whatever pystac or pystac-client holds them in."""
    searched = None
    if hasattr(source, "conforms_to"):
        raise InputError("Give the API's URL or a search on it, not the pystac_client.Client.")
    if hasattr(source, "items_as_dicts"):
        source, searched = source.items_as_dicts(), source.url
    elif hasattr(source, "get_items"):
        source = source.get_items(recursive=True)
    elif isinstance(source, Mapping):
        source = source.get("features", [source])
    items = []
    for item in source if isinstance(source, Iterable) else [source]:
        if isinstance(item, str | os.PathLike) and str(item).endswith("json"):
            items += find_items(item, None, None, None, Span())[0]
            continue
        item = item.to_dict(transform_hrefs=False) if hasattr(item, "to_dict") else item
        if not isinstance(item, Mapping):
            raise InputError(
                f"Expected STAC items, not {type(item).__name__}; for files, use open_files."
            )
        home = searched or next(links(item, "self"), None) or str(Path.cwd() / "item.json")
        items.append({**item, "home": home})
    return items, Provider.serving(next(filter(is_remote, (item["home"] for item in items)), ""))


def _endpoint(root: Mapping[str, Any], home: str, relation: str) -> str:
    usual = {"data": "collections", "search": "search"}[relation]
    return resolve(next(links(root, relation), usual), home.rstrip("/") + "/")


def _search(
    root: Mapping[str, Any], home: str, provider: Provider, collection: str, box: Any, span: Span
) -> Iterator[Item]:
    import pystac_client
    from pystac_client.stac_api_io import StacApiIO

    class Patient(StacApiIO):
        def read_text(self, source: Any, *args: Any, **options: Any) -> str:
            if not isinstance(source, str):  # A link to the next page.
                source.target = resolve(source.get_href(transform_href=False), url)
            return super().read_text(source, *args, **options)

        def request(
            self, href: str, method: str | None = None, headers: Any = None, parameters: Any = None
        ) -> str:
            body = {"json" if method == "POST" else "params": parameters}
            return json.dumps(get_json(href, provider, method or "GET", headers=headers, **body))

    url = _endpoint(root, home, "search")
    posts = any(link.get("method") == "POST" for link in root.get("links", ()))
    # Some servers mishandle an open end, so both ends are always given.
    time = f"{span.first or '1900-01-01'!s:.10}/{span.last or '2200-01-01'!s:.10}"
    search = pystac_client.ItemSearch(
        url,
        method="POST" if posts else "GET",
        stac_io=Patient(),
        collections=[collection],
        bbox=box,
        datetime=time,
        limit=provider.page_size,
    )
    seen: set[str] = set()
    idle = 0
    for page in search.pages_as_dicts():
        ids = {item.get("id") for item in page["features"]}
        idle = idle + 1 if ids <= seen else 0
        if idle == _IDLE_PAGES:
            raise ReadError(f"{redact(url)} keeps repeating a page, so its answer is incomplete.")
        seen |= ids
        yield from ({**item, "home": url} for item in page["features"])


def _collection(url: str, provider: Provider, product: Product | None) -> str:
    """The only collection that can be meant, on an API that we know nothing of."""
    ids: list[str] = []
    page = get_json(url, provider)
    while page.get("collections") and len(ids) < _MOST_COLLECTIONS:
        ids += [collection["id"] for collection in page["collections"]]
        following = next(links(page, "next"), None)
        page = get_json(urljoin(url, following), provider) if following else {}
    fitting = ids
    if product and len(ids) > 1:
        usual = {Provider.of(name).collection(product.name) for name in Provider.built_in()}
        name = set(words(product.name))
        fitting = [id for id in ids if id in usual] or [id for id in ids if name <= set(words(id))]
    if len(fitting) != 1:
        choices = ", ".join((fitting or ids)[:30])
        raise InputError(f"Name the collection to read from {redact(url)}: one of {choices}.")
    return fitting[0]


def _distinct(items: Iterable[Item], collection: str | None) -> list[Item]:
    distinct = {}
    for item in items:
        if lacking := sorted({"id", "properties", "assets"} - item.keys()):
            raise InputError(
                f"{redact(item['home'])} holds something without {' or '.join(lacking)}, which is "
                "not a STAC item; check the source."
            )
        if collection is None or item.get("collection", collection) == collection:
            distinct[item.get("collection"), item["id"]] = item
        if len(distinct) > MOST_ITEMS:
            raise InputError(f"Over {MOST_ITEMS:,} items match; narrow the aoi or the time.")
    return list(distinct.values())
