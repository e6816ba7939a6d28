"""The monitor's demo."""

import json
from pathlib import Path

from vegcube.pipelines.landscape import SIMULATED, Landscape, write_catalog


def write_demo(folder: Path) -> str:
    landscape = Landscape()
    write_catalog(folder / "simulated", landscape.mod13q1())
    (folder / "simulated" / "districts.geojson").write_text(json.dumps(landscape.districts()))
    return f"""\
job = "monitor"
output = "."
title = "Simulated landscape"
note = '''{SIMULATED} A drought is planted in the west from August 2024,
greening in the north-east and decline in the south-east.'''

[source]
stac = "simulated/catalog.json"
product = "MOD13Q1"
time = "2011/2024"

# For a drought bulletin, take the # off these two lines, and `vegcube run` this file.
# [zones]
# files = "simulated/districts.geojson"
"""
