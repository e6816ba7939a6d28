"""Run the benchmarks that are named, or all those that take minutes at most."""

import sys
from importlib import import_module

USUAL = [
    "trends",
    "smoothing",
    "drought",
    "ingest",
    "weather",
    "monitor",
    "understory",
    "plots",
    "sweep",
]

for name in sys.argv[1:] or USUAL:
    print(f"\n{name}", flush=True)
    sys.argv = [name]
    import_module(f"benchmarks.{name}").main()
