"""The manual, as a Markdown parser sees it."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = "swarm-root", "swarm-worker"


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self._blocks = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
        self._spans = [span for block in self._blocks for span in block.children or ()]

    def __repr__(self):
        return self.name

    def examples(self, language=""):
        return [block.content for block in self._blocks if block.type == "fence" and block.info == language]

    @property
    def shell_lines(self):
        """Those that call one of swarm's programs, without their comments."""
        lines = (line.split("  #")[0].strip() for example in self.examples() for line in example.splitlines())
        return [line for line in lines if call_in(line)]

    @property
    def code(self):
        return [span.content for span in self._spans if span.type == "code_inline"]

    @property
    def links(self):
        return [target for span in self._spans if (target := span.attrGet("href") or span.attrGet("src"))]

    @property
    def anchors(self):
        """As GitHub makes them."""
        titles = (self._blocks[at + 1].content for at, block in enumerate(self._blocks) if block.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def call_in(line):
    """The words from a program's name on, if the line calls one."""
    found = re.search(rf"(?:^|[ /])((?:{'|'.join(PROGRAMS)})(?: .*|$))", line)
    return shlex.split(found[1]) if found else None


PAGES = {path.name: Page(path) for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]}
