"""Reads messages from a person at a terminal, with editing, several lines and history."""

import sys
from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from swarm.home import settings_folder, write_private
from swarm_nodes.terminal import say

_KEYS = KeyBindings()


@_KEYS.add("enter")
def _send(event: KeyPressEvent) -> None:
    if event.current_buffer.document.char_before_cursor == "\\":
        event.current_buffer.delete_before_cursor()
        _break_line(event)
    else:
        event.current_buffer.validate_and_handle()


@_KEYS.add("escape", "enter")
def _break_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


def typed_messages() -> Iterator[str]:
    if not (history := settings_folder() / "chat-history").exists():
        write_private(history, "")
    session: PromptSession[str] = PromptSession(
        [("bold ansicyan", "> ")],
        prompt_continuation="  ",
        history=FileHistory(history),
        key_bindings=_KEYS,
        output=create_output(sys.stderr),
    )
    say("Alt-Enter adds a line, Ctrl-C stops an answer, /clear starts a new conversation, and Ctrl-D leaves.")
    while True:
        try:
            say("")
            yield session.prompt()
        except KeyboardInterrupt:
            say("Ctrl-D leaves.")
        except EOFError:
            return
