"""Sphinx's settings. The repository is the source, so that links work on a Git host too."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import references

from vegcube import __version__

project, release = "vegcube", __version__
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/*.md"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme, html_title = "furo", "vegcube"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes, but straight quotes, which can be pasted into a recipe.

default_role = "literal"
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_param = False
napoleon_custom_sections = [("Returns", "notes_style"), ("Attributes", "params_style")]

_CONTENTS = {
    "Using it": ["install", "running", "python", "deployment"],
    "Jobs": ["monitor", "forecast", "simulate", "understory", "plots"],
    "Data": ["sources", "products", "weather"],
    "Reference": ["recipes", "api", "methods", "formats", "performance"],
    "Development": ["architecture", "../CONTRIBUTING", "../CHANGELOG"],
}


def _sidebar():
    for caption, pages in _CONTENTS.items():
        entries = "".join(f"docs/{page}\n" for page in pages)
        yield f"```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```"


def _append_generated(app, page, source):
    writers = {"README": _sidebar, "docs/recipes": references.recipes, "docs/api": references.api}
    if page in writers:
        source[0] = "\n\n".join([source[0], *writers[page]()])


def setup(app):
    app.connect("source-read", _append_generated)
