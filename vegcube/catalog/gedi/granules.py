"""L2B granules in HDF5, of which only the shots in the area are read."""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import PurePath
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vegcube.catalog.gedi.shots import BEAMS, FIELDS, LAYER_METRES, PROFILES, Reach, Shots
from vegcube.catalog.names import date_in
from vegcube.catalog.network import is_remote, redact
from vegcube.catalog.providers import Provider
from vegcube.catalog.references import check_hdf5
from vegcube.catalog.remote import HEADER_BYTES, Mirror, MirrorReader
from vegcube.cube.errors import InputError, ReadError

_PLACE = "geolocation/lon_lowestmode", "geolocation/lat_lowestmode"
_STEP = "ancillary/dz"
_READ = *_PLACE, *PROFILES, _STEP, *itertools.chain(*FIELDS.values())
_OTHER_LEVELS = {"rh": "L2A", "lat_lowestmode": "L2A", "agbd": "L4A", "rxwaveform": "L1B"}
_MOST_AHEAD = 2**21
_LONGEST_GAP = 2000  # Shots; reading through a shorter gap is cheaper than another read.


def read_granule(href: str, provider: Provider, reach: Reach) -> list[Shots]:
    """The shots in the area, beam by beam."""
    name = PurePath(redact(href)).name
    try:
        with _opened(href, provider) as file:
            beams = {beam: file[beam] for beam in BEAMS if len(file.get(beam, ()))}
            _check_level(beams, name)
            found = [_read_beam(beam, group, reach, name) for beam, group in beams.items()]
    except ReadError:
        raise
    except (OSError, RuntimeError) as error:
        raise ReadError(f"Cannot read {name} as HDF5 ({error}); download it again.") from None
    return [shots for shots in found if shots]


@contextmanager
def _opened(href: str, provider: Provider) -> Iterator[h5py.File]:
    if not is_remote(href):
        with h5py.File(href, locking=False) as file:
            yield file
        return
    with closing(Mirror(href, provider)) as mirror, mirror.guarded():
        mirror.fetch(0, HEADER_BYTES)
        with h5py.File(_ReadAhead(mirror)) as file:
            for beam, path in itertools.product(BEAMS, _READ):
                if (dataset := file.get(f"{beam}/{path}")) is not None:
                    check_hdf5(dataset, href)
            yield file


class _ReadAhead(MirrorReader):
    """HDF5 reads a dataset chunk by chunk; a run of such reads is fetched in ever longer pieces."""

    _run = (0, 0)

    def readinto(self, buffer: Any) -> int:
        start, (first, last) = self._position, self._run
        first = first if 0 <= start - last < HEADER_BYTES else start
        self._run = first, start + len(buffer)
        if not self._mirror.holds(start, start + len(buffer)):
            self._mirror.read(start, bytearray(len(buffer) + min(start - first, _MOST_AHEAD)))
        return super().readinto(buffer)


def _check_level(beams: dict[str, Any], name: str) -> None:
    held = {key for group in beams.values() for key in group}
    if held & {"pai", "cover", "fhd_normal", *PROFILES}:
        return
    levels = [level for key, level in _OTHER_LEVELS.items() if key in held]
    what = f"a GEDI {levels[-1]} granule, which has" if levels else "not a GEDI L2B granule: it has"
    raise InputError(f"{name} is {what} no plant area or cover. Give L2B files, named GEDI02_B_….")


def _read_beam(beam: str, group: Any, reach: Reach, name: str) -> Shots | None:
    if not all(path in group for path in _PLACE):
        if "pai" in group and len(group["pai"]):
            raise InputError(f"{name} lacks {' and '.join(_PLACE)}; keep them in the subset.")
        return None
    latitude = group[_PLACE[1]][:]
    if not (near := np.flatnonzero(reach.spans(latitude))).size:
        return None
    longitude, latitude = _take(group[_PLACE[0]], near), latitude[near]
    if not (wanted := near[inside := reach.holds(longitude, latitude)]).size:
        return None
    table = pd.DataFrame({"longitude": longitude, "latitude": latitude, "beam": beam})
    table = table[inside].reset_index(drop=True)
    for column, paths in FIELDS.items():
        if path := next((path for path in paths if path in group), None):
            table[column] = _take(group[path], wanted)
    if "rh100" in table:
        table["height"] = table.pop("rh100") / 100
    if "delta_time" not in table and name.startswith("GEDI02_B") and (day := date_in(name[:16])):
        table["time"] = day
    if _STEP in group and (step := group[_STEP][...].item()) != LAYER_METRES:
        raise InputError(f"{name} has layers of {step:g} m; only GEDI's {LAYER_METRES} m are read.")
    return Shots(table, {key: _take(group[key], wanted) for key in PROFILES if key in group})


def _take(dataset: Any, rows: NDArray) -> NDArray:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > _LONGEST_GAP) + 1)
    return np.concatenate([dataset[run[0] : run[-1] + 1][run - run[0]] for run in runs])
