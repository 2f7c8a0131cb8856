"""A real `swarm-root serve`, with the clients that users have."""

import re
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import anthropic
import httpx
import openai

from nodes.programs import started
from support.daemons import wait_until

HI = [{"role": "user", "content": "Hi"}]
_STRICT = {"max_retries": 0, "_strict_response_validation": True}


class Server:
    def __init__(self, process, log_file, key):
        self.process, self._log_file, self._key = process, log_file, key or "none"
        greeting = process.stdout.readline().decode()
        assert greeting, self.log
        self.url = re.search(r"http://\S+", greeting)[0]
        self.http = httpx.Client(base_url=self.url, timeout=200, trust_env=False)

    @cached_property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self._key, **_STRICT)

    @cached_property
    def lax_openai(self):
        """For text completions, in which OpenAI sends nulls that its own types do not allow."""
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self._key, max_retries=0)

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key=self._key, timeout=200, **_STRICT)

    @property
    def log(self):
        return self._log_file.read_text()

    def states(self):
        return {model.id: model.status for model in self.openai.models.list()}


@contextmanager
def server(*arguments, key=None, ready=True, **options):
    """On a free port. With `ready`, its first model is loaded."""
    arguments = *arguments, "--port", 0, *(("--api-key", key) if key else ())
    with tempfile.TemporaryDirectory() as folder, (log_file := Path(folder, "log")).open("wb") as log:
        with started("swarm-root", "serve", *arguments, stderr=log, **options) as process:
            running = Server(process, log_file, key)
            with running.http:
                if ready:
                    wait_until(lambda: running.http.get("/health").is_success)
                yield running
        assert "Traceback" not in running.log, running.log
