import os
import re
import signal
import stat
from contextlib import contextmanager
from subprocess import PIPE

import pyte
import pytest

from nodes.programs import finished, read_until, started
from support.reciter import write_reciter
from swarm import Swarm

ANSWERS = {
    "?": ["**Bo", "ld** and\n\n- a", " list\x1b[2J"],
    "!": ["again ", "and ", "again "],
    ".": ["<think>", "Let me see.", "</think>", "Seen."],
}


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("reciter"), ANSWERS, max_position_embeddings=1 << 17)


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._screen = descriptor, pyte.Screen(120, 60)
        self._stream = pyte.ByteStream(self._screen)
        self._screen.write_process_input = self.type  # answers a program that asks where the cursor is

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def wait_for(self, pattern):
        while not (found := re.search(pattern, "\n".join(map(str.rstrip, self._screen.display)).rstrip())):
            self._stream.feed(os.read(self._descriptor, 1 << 16))
        return found

    def ask(self, keys, pattern):
        """Types at a fresh prompt, and waits for `pattern` at the end of the screen."""
        self.wait_for(r"\n>$")
        self.type(keys)
        return self.wait_for(pattern + "$")


@contextmanager
def chat_on_a_terminal(*arguments):
    termios, fcntl = pytest.importorskip("termios"), pytest.importorskip("fcntl")
    ours, its = os.openpty()
    termios.tcsetwinsize(its, (60, 120))
    session = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its)
    with started("swarm-root", "chat", *arguments, env={"TERM": "xterm"}, **streams, **session) as chat:
        os.close(its)
        terminal = Terminal(ours)
        yield terminal
        terminal.ask("\x04", "")
        assert chat.wait() == 0
    os.close(ours)


def test_a_conversation_on_a_terminal(reciter, workers, swarm_home):
    speeds = r"\nPrompt: .*\n\n>"
    with chat_on_a_terminal(reciter, "--workers", workers) as terminal:
        terminal.ask("a\x1b\rb\\\rc?\r", r"> a\n  b\n  c\?\nBold and\n\n • a list\\x1b\[2J" + speeds)
        terminal.ask("never sent\x03", r"Ctrl-D leaves.\n\n>")
        terminal.ask("\x1b[200~pasted\rlines.\x1b[201~\r", r"  lines.\nThinking:\nLet me see.\n\nSeen." + speeds)
        terminal.ask("Go on!\r", r"again and[ a-z\n]*")
        terminal.type("\x03")
        terminal.wait_for(r"(again|and)\nStopped.")
    assert stat.S_IMODE((swarm_home / "chat-history").stat().st_mode) == 0o600
    with chat_on_a_terminal(reciter, "--workers", workers) as terminal:
        terminal.ask("\x1b[A", "> Go on!")
        terminal.type("\x1b[A\r")
        terminal.wait_for(r"> pasted\n  lines.\n(?s:.*)Seen.")


def test_a_pipe_gets_the_exact_answer_without_the_thinking(reciter, workers):
    result = finished("swarm-root", "chat", reciter, "--workers", workers, input=b"Why?\nThink.\n")
    assert result.stdout == "".join(ANSWERS["?"]) + "\nSeen.\n" and "Thinking:\nLet me see.\n" in result.stderr


def test_the_oldest_exchanges_make_way_when_the_context_fills(model, workers):
    messages, history, answers = [f"Message {number}" for number in range(8)], [], []
    with Swarm(model, workers=workers, context=256) as llm:
        for message in messages:
            history.append({"role": "user", "content": message})
            if llm.count_tokens(history) > 192:
                while llm.count_tokens(history) > 128:
                    del history[:2]
            answers.append(llm.chat(history, seed=1, max_tokens=4).text)
            history.append({"role": "assistant", "content": answers[-1]})
    options = "--workers", workers, "--context", 256, "--seed", 1, "--max-tokens", 4
    result = finished("swarm-root", "chat", model, *options, input="\n".join(messages).encode())
    assert result.stdout == "".join(f"{answer}\n" for answer in answers)
    assert "The context is filling" in result.stderr and result.returncode == 0


def test_history_survives_a_message_past_the_context_until_it_is_cleared(model, workers):
    history, answers = [], []
    with Swarm(model, workers=workers, context=200) as llm:
        for message in "One", "Two":
            history.append({"role": "user", "content": message})
            answers.append(llm.chat(history, seed=1, max_tokens=12).text)
            history.append({"role": "assistant", "content": answers[-1]})
    typed = f"One\n\n{'long' * 50}\nTwo\n/clear\nOne\n".encode()
    options = "--workers", workers, "--context", 200, "--seed", 1, "--max-tokens", 12
    result = finished("swarm-root", "chat", model, *options, input=typed)
    assert result.stdout == f"{answers[0]}\n{answers[1]}\n{answers[0]}\n"
    (error,) = (line for line in result.stderr.splitlines() if line.startswith("Error"))
    assert "context of 200" in error and result.returncode == 1


def test_ctrl_c_stops_only_the_answer(endless_model, workers):
    with started("swarm-root", "chat", endless_model, "--workers", workers, stdin=PIPE, bufsize=0) as chat:
        for _ in range(2):
            chat.stdin.write(b"Hi\n")
            assert chat.stdout.read(20)
            chat.send_signal(signal.SIGINT)
            read_until(chat.stderr, b"Stopped.\n")
            chat.stdout.read(1 << 16)
        chat.communicate()
    assert chat.returncode == 0
