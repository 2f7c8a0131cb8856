"""What the two programs share: their version, and how they end."""

import os
from typing import Annotated

import typer

from swarm.errors import SwarmError
from swarm_nodes import terminal


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.write(f"swarm {version('swarm-infer')}\n")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]


def complain(problem: object) -> None:
    terminal.say("Error: " + " ".join(str(problem).splitlines()))


def execute(app: typer.Typer) -> None:
    """Runs a program. An expected failure becomes one line, and Ctrl-C the status 130."""
    terminal.use_utf8()
    try:
        status = app(standalone_mode=False, windows_expand_args=False)
    except typer.TyperException as error:
        complain(f"{error.format_message().removesuffix('.')} (see --help)")
        status = error.exit_code
    except SwarmError as error:
        complain(error)
        status = 1
    except OSError as error:
        complain(f"{error}: check the path, its permissions and the free space (SWARM_HOME moves swarm's own files)")
        status = 1
    if status:
        os._exit(status)  # an ordinary exit would wait for threads that are still dialling or downloading
