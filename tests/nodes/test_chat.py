import signal
from subprocess import PIPE

from nodes.programs import finished, read_until, started
from swarm import Swarm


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
