"""Sphinx settings for `make vignettes`.

The source folder is the repository's root, so that one relative link serves both the site and
the repository's own pages.
"""

import os

project = html_title = "quantrecal"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "vignettes/*.md"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_timeout = 1200
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_output_stderr = "error"
nb_merge_streams = True
# Computed tables are Markdown, which plain CommonMark lacks.
nb_render_markdown_format = "myst"

autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    # Members are listed from every base class but these.
    "inherited-members": "BaseEstimator, RegressorMixin, Distribution, tuple",
    "exclude-members": "get_metadata_routing, set_fit_request, set_predict_request, "
    "set_score_request",
}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
default_role = "code"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_copy_source = False
html_show_copyright = False
html_static_path = html_css_files = ["site.css"]
if os.environ.get("QUANTRECAL_QUICK"):
    html_theme_options = {"announcement": "The vignettes ran at a reduced size in this build."}


def escape_bars(app, what, name, obj, options, lines):
    """|y| in a docstring is an absolute value, where reStructuredText sees a substitution."""
    lines[:] = [line.replace("|", r"\|") for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_bars)
