"""HTML fragments that a notebook displays. Text is escaped, and styles are inline."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO

from PIL import Image

MIN_IMAGE_SIZE = 400
MAX_MATRIX_SIZE = 30


def encode_data_uri(image: Image.Image, format: str = "png") -> str:
    """Returns `image`, encoded in `format`, as a base64 data URI."""
    buffer = BytesIO()
    image.save(buffer, format, quality=85)
    return f"data:image/{format};base64,{b64encode(buffer.getvalue()).decode()}"


def render_image(image: Image.Image, description: str) -> str:
    """A small image is enlarged without interpolation."""
    width = image.width * max(1, MIN_IMAGE_SIZE // max(image.size))
    style = f"width:{width}px;max-width:100%;image-rendering:pixelated"
    return f'<img alt="{escape(description)}" style="{style}" src="{encode_data_uri(image)}">'


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]], colours: Sequence[str] = ()) -> str:
    """The first cell of each row is its name, after a swatch of the row's entry in `colours`, if it has one."""
    lines = ["<tr>" + "".join(f"<th>{escape(title)}</th>" for title in header) + "</tr>"]
    for index, (name, *cells) in enumerate(rows):
        swatch = f'<span style="color:{colours[index]}">■</span> ' if index < len(colours) else ""
        values = "".join(f"<td>{escape(str(cell))}</td>" for cell in cells)
        lines.append(f'<tr><td style="text-align:left">{swatch}{escape(str(name))}</td>{values}</tr>')
    return f"<table>{''.join(lines)}</table>"


def render_confusion(names: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    rows = ((name, *(f"{count:,}" if count else "" for count in row)) for name, row in zip(names, counts, strict=True))
    return render_table(("True (rows) and predicted (columns)", *names), rows)


def render_panels(title: str, *panels: str) -> str:
    """Returns `title` above the HTML `panels`, which lie side by side if they fit."""
    style = "display:flex;flex-wrap:wrap;gap:1em 2em;align-items:flex-start"
    content = "".join(f"<div>{panel}</div>" for panel in panels)
    # Without these classes, Jupyter typesets the text between two dollar signs as mathematics.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><p><b>{escape(title)}</b></p><div style="{style}">{content}</div></div>'
