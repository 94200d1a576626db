"""The Sphinx configuration. Build the site with: sphinx-build -W docs build/site"""

import re
import sys
from pathlib import Path

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

sys.path.append(str(Path(__file__).parent / "_site"))

from reference import expand_generated_markers

project = html_title = "rs-zoo"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
exclude_patterns = ["_site", "example-plugin/*/**"]

myst_heading_anchors = 4
smartquotes = False  # They would turn the hyphens of --shots into a dash.
default_role = "literal"  # Docstrings mark code with single backticks, as Markdown does.
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "exclude-members": "set_score_request"}  # scikit-learn generates it.
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
python_maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["_site/static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False


def _expand_page(app: Sphinx, page: str, source: list[str]) -> None:
    source[0] = expand_generated_markers(source[0])


def _escape_docstring(app: Sphinx, kind: str, name: str, documented: object, options: object, lines: list[str]) -> None:
    """Escapes `*` and `|` outside backticks in `lines`, where they are mathematics and not reStructuredText markup."""
    lines[:] = [re.sub(r"(`.*?`)|[*|]", lambda match: match[1] or "\\" + match[0], line) for line in lines]


def _list_outdated_pages(app: Sphinx, environment: BuildEnvironment, *changed_pages: set[str]) -> list[str]:
    """Returns the reference pages. They depend on the source code, whose changes Sphinx does not track."""
    return [page for page in environment.found_docs if page.startswith("reference/")]


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-process-docstring", _escape_docstring)
    app.connect("source-read", _expand_page)
    app.connect("env-get-outdated", _list_outdated_pages)
