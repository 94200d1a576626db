"""The code blocks of the documentation. docs/contributing.md describes the marks that can precede a block."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MARK_PATTERN = re.compile(r"<!-- (not run|file|quoted from): (\S.*?) -->", re.DOTALL)

PATH_PATTERN = r"(?<![\w./*:{}-])\w[\w.*/-]*"
OUTPUT_PATH_PATTERN = re.compile(rf"""(?:--out |--confidence |--probabilities |out=|save\w*\()["']?({PATH_PATTERN})""")


class Block(NamedTuple):
    language: str
    text: str
    line: int
    """The 1-based line number of the opening fence."""
    mark: str | None
    note: str | None
    """The mark's reason or path."""

    def parse_commands(self):
        """Yields the argument list of each command in a shell block."""
        for line in re.split(r"\n|&&", self.text.replace("\\\n", " ")):
            if arguments := shlex.split(line, comments=True):
                yield arguments

    def list_inputs(self):
        """Returns the tokens that may be file paths, except those that the block writes."""
        output_paths = tuple(OUTPUT_PATH_PATTERN.findall(self.text))
        paths = re.findall(PATH_PATTERN if self.language == "sh" else rf"""["']({PATH_PATTERN})["':]""", self.text)
        return [
            path for path in paths if not any(Path(path).is_relative_to(output_path) for output_path in output_paths)
        ]


def parse_blocks(text):
    """Yields a `Block` for each fenced code block in the Markdown `text`."""
    tokens = MarkdownIt().parse(text)
    for previous_token, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence":
            match = (
                previous_token and previous_token.type == "html_block" and MARK_PATTERN.search(previous_token.content)
            )
            mark, note = match.groups() if match else (None, None)
            yield Block(token.info, token.content, token.map[0] + 1, mark, note)
