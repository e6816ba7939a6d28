"""A remote file may not take its values from the reader's disk."""

import zipfile

import h5py
import numpy as np
import pytest

import vegcube as vc
from vegcube.catalog.references import check_copy

REFUSAL = "takes data from local files"


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "private").write_bytes(b"not for maps")
    return [(str(tmp_path / "private"), 0, 12)]


@pytest.mark.parametrize("reader", [vc.open_files, vc.open_weather])
def test_hdf5(tmp_path, server, elsewhere, reader):
    with h5py.File(tmp_path / "linked.nc", "w") as file:
        file["inner/ndvi"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "ndvi")
    with h5py.File(tmp_path / "stored.nc", "w") as file:
        file.create_dataset("ndvi", (3, 4), "uint8", external=elsewhere)
    for name in "linked.nc", "stored.nc":
        with pytest.raises(vc.InputError, match=REFUSAL):
            reader(f"{server.url}/{name}")


def test_hdf5_in_an_archive(tmp_path, server, elsewhere):
    with h5py.File(tmp_path / "stored.nc", "w") as file:
        file.create_dataset("t2m", (3, 4), "uint8", external=elsewhere)
    with zipfile.ZipFile(tmp_path / "era5.zip", "w") as archive:
        archive.write(tmp_path / "stored.nc", "stored.nc")
    with pytest.raises(vc.InputError, match=REFUSAL):
        vc.open_weather(f"{server.url}/era5.zip")


def test_gedi(tmp_path, server, elsewhere):
    with h5py.File(tmp_path / "GEDI02_B.h5", "w") as file:
        file.create_dataset("BEAM0101/pai", (12,), "uint8", external=elsewhere)
    with pytest.raises(vc.InputError, match=REFUSAL):
        vc.read_gedi(f"{server.url}/GEDI02_B.h5")


def test_hdf4(tmp_path, server):
    library = pytest.importorskip("pyhdf.SD")
    file = library.SD(str(tmp_path / "stored.hdf"), library.SDC.WRITE | library.SDC.CREATE)
    data = file.create("ndvi", library.SDC.UINT8, (3, 4))
    data.setexternalfile(str(tmp_path / "private"), 0)
    data[:] = np.ones((3, 4), "uint8")
    data.endaccess()
    file.end()
    with pytest.raises(vc.InputError, match=REFUSAL):
        vc.open_files(f"{server.url}/stored.hdf")
    (tmp_path / "cut.hdf").write_bytes((tmp_path / "stored.hdf").read_bytes()[:15])
    with pytest.raises(vc.ReadError, match="cut short"):
        vc.open_files(f"{server.url}/cut.hdf")


def test_real_granules_pass(real_data):
    paths = list((real_data / "modis_hdf").glob("*.hdf"))
    assert paths
    for path in paths:
        check_copy(str(path), path.name)
