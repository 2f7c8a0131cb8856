"""Shows Markdown on a terminal as it arrives. Finished blocks are printed once, and only the open one is redrawn."""

import re
import sys
from time import perf_counter
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.markdown import CodeBlock, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from swarm_nodes.terminal import harmless

LONGEST_BLOCK = 4000  # characters; a longer one is printed in parts, which bounds the cost of a redraw
FRAME_SECONDS = 0.05
DRAWING_SHARE = 0.05  # of the time, at most: a worker may need this core

# Reads HTML, "[1]: source" and an image's address as text, where rich's own parser would hide them.
_PARSER = MarkdownIt("js-default").disable(["reference", "image"])
_OPERATOR = re.compile(r"(?<=[A-Za-z0-9)])\*+(?=[A-Za-z0-9(])")
_HEAD_LINES = {"fence": 1, "table_open": 2}  # which open a block again, for its next part


class MarkdownStream:
    def __init__(self, console: Console, style: str = "none") -> None:
        self._console, self._style = console, style
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty())
        self._open, self._next_draw = "", 0.0
        self._gap: list[Text] = []  # before what is printed next

    def add(self, text: str) -> None:
        self._open += harmless(text)
        if text and (started := perf_counter()) >= self._next_draw:
            self._draw()
            self._next_draw = started + max(FRAME_SECONDS, (perf_counter() - started) / DRAWING_SHARE)

    def close(self) -> None:
        self._live.stop()
        rest, self._open = self._open, ""
        self._print(self._lines(rest))

    def _draw(self) -> None:
        finished, self._open, mid_block = _split(self._open)
        if printed := self._lines(finished):
            self._gap = [] if mid_block else [Text()]
        self._live.update(Text("\n").join(self._lines(self._open)[1 - self._console.height :]))
        self._live.start()
        self._print(printed)
        self._live.refresh()

    def _print(self, lines: list[Text]) -> None:
        if lines:
            self._console.print(Text("\n").join(lines))

    def _lines(self, source: str) -> list[Text]:
        """Made harmless again, since parsing decodes escapes such as a link's %1b."""
        lines: list[Text] = []
        for segments in self._console.render_lines(_Markdown(source, self._style), pad=False):
            line = Text.assemble(*((harmless(segment.text), segment.style or "") for segment in segments))
            line.rstrip()
            if line or lines:
                lines.append(line)
        return self._gap + lines if lines else []


def _split(source: str) -> tuple[str, str, bool]:
    """What to print now, the rest, and whether the cut is inside a block."""
    offsets = [0, *(line_end.end() for line_end in re.finditer("\n", source))]
    unfinished, too_long, tokens = len(offsets) - 1, len(source) > LONGEST_BLOCK, _PARSER.parse(source)
    blocks = [token.map for token in tokens if token.map and token.level == 0]
    items = [token.map for token in tokens if token.map and token.level == 1 and token.tag == "li"]

    # An unfinished line may yet turn out to belong to the block before it.
    if starts := [offsets[first] for first, _ in blocks[1:] if first < unfinished or too_long]:
        return source[: starts[-1]], source[starts[-1] :], False
    if not too_long:
        return "", source, False
    if not blocks:
        return source, "", False
    first, stop = blocks[0]
    head_end = offsets[min(first + _HEAD_LINES.get(tokens[0].type, 0), unfinished)]
    # The last whole line stays, since it may be the one that closes a fence.
    cut = offsets[items[-1][0] if len(items) > 1 else max(min(stop, unfinished) - 1, 0)]
    if cut <= head_end:
        cut = source.rfind(" ", head_end + LONGEST_BLOCK // 2) + 1 or len(source)
    return source[:cut], source[offsets[first] : head_end][-LONGEST_BLOCK // 2 :] + source[cut:], True


def _operator(state: StateInline, silent: bool) -> bool:
    """As emphasis, 2*3*4 would show as 234."""
    if not (stars := _OPERATOR.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


_PARSER.inline.ruler.before("emphasis", "operator", _operator)


class _Table(TableElement):
    """Folds a word that is wider than its column, where rich would cut it short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Code(CodeBlock):
    """With no frame or margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(self.text.plain.removesuffix("\n"), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, source: str, style: str) -> None:
        super().__init__("", style=style, hyperlinks=False)  # a link shows where it leads
        self.parsed = _PARSER.parse(source)
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":  # a model means its line ends
                token.type = "hardbreak"
