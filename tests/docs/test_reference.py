"""The generated reference and the README's index. The strict Sphinx build checks that links resolve."""

import re

import pytest
from departures import index_departure_sections
from examples import PAGES, ROOT
from reference import GENERATED_MARKER, list_built_in_parts, render_template

import zoo
from zoo.core.recipe import RECIPE_TYPES


def render_entries(template_name):
    """Returns the text of each entry of the rendered template, by anchor."""
    _, *anchors_and_texts = re.split(r"^\((\S+)\)=$", render_template(template_name), flags=re.MULTILINE)
    return dict(zip(anchors_and_texts[::2], anchors_and_texts[1::2], strict=True))


@pytest.fixture(scope="module")
def method_entries():
    return render_entries("methods")


@pytest.mark.parametrize("name", [part.name for part in list_built_in_parts("method")])
def test_method_entry_links_to_departures(name, method_entries):
    sections = index_departure_sections().get(("method", name))
    assert sections, f"Add <!-- departures: method {name} --> under a heading in docs/papers.md."
    assert all(section.link in method_entries[f"method-{name}"] for section in sections)


def test_departure_markers_name_registered_subjects():
    subjects = {(part.kind, part.name) for part in zoo.list_parts()} | {("task", task) for task in RECIPE_TYPES}
    assert set(index_departure_sections()) <= subjects


def test_method_entry_shows_paper_and_both_recipes(method_entries):
    entry = method_entries["method-cdan-e"]
    assert "Long et al. 2018" in entry
    assert re.search(r"alignment( \| \[cdan\]\(#alignment-cdan\) .*`entropy=true`.*){2}", entry)


def test_part_entry_shows_options_and_default_weight():
    entries = render_entries("parts")
    assert "| `reversal` | `sigmoid` | `sigmoid`, `linear` |" in entries["alignment-dann"]
    assert "| `size` | `224` | an integer ≥ 16 and ≤ 2,048 |" in entries["backbone-timm"].replace("\xa0", " ")
    assert "default weight is 10." in entries["alignment-coral"]
    assert "class-conditional" in entries["alignment-lmmd"]
    assert "class-conditional" not in entries["alignment-mmd"]


def test_api_reference_lists_public_names_and_plugin_interfaces():
    documented_names = set(re.findall(r"^\.\. auto\w+:: .*\.(\w+)$", render_template("api"), flags=re.MULTILINE))
    assert set(zoo.__all__) - documented_names == {"estimators", "hookimpl"}
    assert {"Transform", "Refiner", "Head", "FittedHead", "Locator", "Descriptor", "ImageRefiner"} <= documented_names


def test_readme_links_to_handwritten_pages_only():
    """A generated page is empty outside the built site."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    unlinked_pages = {page for page in PAGES if f"({page.relative_to(ROOT).as_posix()})" not in readme}
    generated_pages = {page for page in PAGES if GENERATED_MARKER.search(page.read_text(encoding="utf-8"))}
    unlisted_pages = {ROOT / path for path in ("README.md", "docs/index.md", "docs/example-plugin/README.md")}
    assert unlinked_pages == generated_pages | unlisted_pages
