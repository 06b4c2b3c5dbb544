"""Sphinx's settings. The source directory is the repository, so that one link works in both."""

from dataclasses import fields, is_dataclass

from battle_pairs_env import __version__

project, release, html_title = "Battle Pairs", __version__, "Battle Pairs"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
include_patterns = ["index.md", "CHANGELOG.md", "docs/**.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build", "runs"]

myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
smartquotes = False  # they would turn a flag's two hyphens into a dash
nb_execution_mode = "off"
# A widget needs a running kernel.
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]

INTERNAL_METHODS = ["check_action", "compact_view", "from_record", "observe_into", "render_game"]
INTERNAL_METHODS += ["step_into", "step_or_deal"]
default_role = "literal"  # docstrings quote code as Markdown does
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    "exclude-members": ", ".join(INTERNAL_METHODS),
}
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_show_copyright = html_copy_source = False


def prepare_docstring(app, kind, name, documented, options, lines):
    """Add what autodoc cannot find, and hide what Napoleon would misread."""
    if kind == "class" and is_dataclass(documented):
        for field in fields(documented):
            if "help" in field.metadata:  # an option of `Config` or `Rules`
                lines += ["", f":param {field.name}: {field.metadata['help']}"]
    elif lines and lines[0].startswith("Alias for field number"):  # a named tuple's default
        lines.clear()
    elif kind in ("attribute", "data", "property"):
        lines[:0] = ["..", ""]  # in a first line, the text before a colon would count as a type


def setup(app):
    app.connect("autodoc-process-docstring", prepare_docstring, priority=400)
