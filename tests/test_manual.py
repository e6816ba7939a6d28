"""The manual's examples: Python is run, recipes are checked, and commands are parsed."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pystac
import pytest
import xarray as xr

import vegcube as vc
from tests.catalog.simulated import scene
from vegcube.catalog.providers import Provider
from vegcube.pipelines.cli import app
from vegcube.pipelines.jobs import JOB_NAMES, example_recipe
from vegcube.pipelines.landscape import Landscape, write_catalog
from vegcube.pipelines.plots.demo import write_demo
from vegcube.pipelines.recipe import read_recipe
from vegcube.pipelines.simulate.demo import Climate
from vegcube.pipelines.understory.demo import Forest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
ADDITIONS = "architecture.md"  # Its examples are parts of the package.


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [page for page in PAGES if page != ADDITIONS and blocks(page, language)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Small versions of the demos' inputs, and the other files that examples name."""
    folder = tmp_path_factory.mktemp("manual")
    landscape, climate = Landscape(shape=(20, 24)), Climate(shape=(3, 4))
    scenes = write_catalog(folder / "vegcube-demo/simulated", landscape.mod13q1()).parent
    (scenes / "districts.geojson").write_text(json.dumps(landscape.districts(3)))
    (folder / "park.geojson").write_text(json.dumps(landscape.districts(2)))
    (folder / "forecast-demo").mkdir()
    (folder / "forecast-demo/simulated").symlink_to(scenes)
    shutil.copytree(scenes, folder / "downloads", ignore=shutil.ignore_patterns("*json"))
    shutil.copy(next(scenes.glob("*reliability.tif")), folder / "landcover.tif")
    vc.save(vc.open_stac(scenes / "catalog.json", "MOD13Q1", time="2024"), folder / "park.zarr")
    climate.write(folder / "simulate-demo/simulated", last=2050)
    (folder / "era5").mkdir()
    around_park = climate.weather.assign_coords(x=[33.5, 33.75, 34, 34.25], y=[-5.25, -5.5, -5.75])
    around_park.rio.write_crs(4326).to_netcdf(folder / "era5/weather.nc")
    (folder / "nina34.data").write_text(
        "1991 2020\n"
        + "".join(f"{year}{' 27.0' * 12}\n" for year in range(1991, 2021))
        + "-99.99\n"
    )
    Forest(shape=(130, 170)).write(folder / "understory-demo/simulated")
    write_demo(folder / "plots-demo", pixel=10)
    pystac.ItemCollection([scene(folder)]).save_object(str(folder / "items.json"))
    return folder


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_run(page, inputs, monkeypatch):
    open_stac, simulated = vc.open_stac, "vegcube-demo/simulated/catalog.json"

    def offline(source, *arguments, **options):
        if not str(source).endswith(".json"):
            Provider.of(source)
            source = simulated
        return open_stac(source, *arguments, **options)

    monkeypatch.setattr(vc, "open_stac", offline)
    monkeypatch.chdir(inputs)
    plt.switch_backend("agg")
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
        plt.close("all")
    for name, value in names.items():
        if isinstance(value, xr.DataArray):
            assert np.isfinite(value).any(), name


@pytest.mark.parametrize("page", pages_with("toml"))
def test_recipes_are_valid(page):
    """A part of a recipe replaces those tables in the recipe of some job."""
    for block in blocks(page, "toml"):
        part = tomllib.loads(block)
        job = "simulate" if "scenario" in part else "monitor"
        read_recipe(part if "job" in part else tomllib.loads(example_recipe(job)) | part)


def test_commands_exist():
    text = "".join(block for page in PAGES for block in blocks(page, "(?:sh|text)"))
    commands = re.findall(r"(?:^|/| )vegcube ([a-z]+ ?[^#>\n]*?)(?= *(?:#|2?>|$))", text, re.M)
    commands = [line.removeprefix("vegcube ") for line in commands if "create " not in line]
    assert len(commands) > 20
    for line in commands:
        command, bound, _ = app.parse_args(shlex.split(line), exit_on_error=False)
        assert command.__name__ == line.split()[0]
        assert bound.arguments.get("job", "monitor") in JOB_NAMES

    text = "".join(path.read_text("utf-8") for path in PAGES.values())
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", text, re.M)) <= set(targets)
    for module in re.findall(r"python -m benchmarks\.(\w+)", text):
        assert (ROOT / "benchmarks" / f"{module}.py").exists()


USING_THE_ADDITIONS = """
import os, pandas as pd, xarray as xr, vegcube as vc
from vegcube import models
from vegcube.pipelines.cli import main

assert vc.__file__.startswith(os.getcwd())
cube = vc.open_files("downloads", "MOD13A3", bands=["ndvi"], time="2024")
assert abs(vc.spectral_index(xr.Dataset({"nir": 0.75, "swir22": 0.25}), "nbr") - 0.5) < 1e-6
models.Median().fit(pd.DataFrame({"ndvi": [0, 0, 0]}), [1, 2, 9]).save("median")
assert models.predict_map(models.load("median"), cube).max() == 2
assert main(["run", "peak.toml"]) == 0
greenest = vc.open_files("downloads", "MOD13Q1", bands=["ndvi"]).ndvi.max("time")
xr.testing.assert_allclose(vc.open_cube("out/peak/result.zarr").peak.variable, greenest.variable)
assert os.path.exists("out/peak/maps/peak.tif")
"""


def test_a_product_an_index_a_model_and_a_job_are_added_as_the_manual_says(inputs, tmp_path):
    shutil.copytree(ROOT / "vegcube", tmp_path / "vegcube")
    for block in blocks(ADDITIONS):
        path = tmp_path / block.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(block)
    names = tmp_path / "vegcube/models/__init__.py"
    names.write_text(names.read_text().replace("= {\n", '= {\n    "Median": "median",\n'))
    (tmp_path / "downloads").symlink_to(inputs / "downloads")
    shutil.copy(tmp_path / "vegcube/pipelines/peak/recipe.toml", tmp_path / "peak.toml")
    subprocess.run([sys.executable, "-c", USING_THE_ADDITIONS], cwd=tmp_path, check=True)
