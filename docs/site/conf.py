"""Sphinx's settings. scripts/docs.sh builds the site."""

import gc
from typing import Any

# Sphinx makes millions of objects that live to the end, and the collector would scan them again and again.
gc.set_threshold(200_000)

project = html_title = "subgrad"
root_doc = "README"
extensions = ["myst_parser", "breathe"]

myst_heading_anchors = 6
myst_enable_extensions = ["html_image", "strikethrough"]
# GitHub leaves quotes and dashes alone, and the pages quote flags such as --device.
smartquotes = False
highlight_language = "none"

breathe_default_project = "subgrad"
breathe_domain_by_extension = {"hpp": "cpp"}
cpp_maximum_signature_line_length = 120
toc_object_entries_show_parents = "hide"
# Each header of `mpi` declares the namespace, and overloads that differ only in a `requires` look alike to Breathe.
suppress_warnings = ["duplicate_declaration.cpp"]

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["subgrad.css"]
html_show_copyright = False
html_show_sourcelink = False
html_use_index = False


def hide_parameters(_app: Any, environment: Any) -> None:
    """Sphinx would list each parameter of a function among the results of a search for that function."""
    objects = environment.domains["cpp"].get_objects
    environment.domains["cpp"].get_objects = lambda: (found for found in objects() if not found[2].endswith("Param"))


def setup(app: Any) -> None:
    app.connect("env-updated", hide_parameters)
