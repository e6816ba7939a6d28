"""`python -m vegcube`, the same as the `vegcube` command."""

from vegcube.pipelines.cli import script

if __name__ == "__main__":
    raise SystemExit(script())
