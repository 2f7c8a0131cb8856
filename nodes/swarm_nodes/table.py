"""Tables of names and figures on the terminal."""

from collections.abc import Callable, Iterable, Sequence

from swarm_nodes.terminal import harmless


def show_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], write: Callable[[str], None] | None = None
) -> None:
    """On standard error, unless it is a command's result and `write` takes it."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings[1:])
    table = Table(Column(headings[0], overflow="fold"), *figures, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    if not write:
        Console(stderr=True).print(table)
        return
    console = Console(width=1000, color_system=None)  # a result is never cut short
    with console.capture() as shown:
        console.print(table)
    write(shown.get())
