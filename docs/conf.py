"""Sphinx's settings. `tox -e docs` builds the manual, with warnings as errors."""

import lyakit

project, release = "lyakit", lyakit.__version__
author = copyright = "The lyakit developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
