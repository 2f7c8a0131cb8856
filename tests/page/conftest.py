import shutil
from contextlib import contextmanager

import pytest

from serve.serving import server
from support.tiny import write_llama

FLAGS = "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture(scope="package")
def visit(browser):
    """Opens an address. The page must throw nothing, keep its own policy, and call no other server."""

    @contextmanager
    def visiting(url, **options):
        with browser.new_context(**options) as context:
            page, faults, origin = context.new_page(), [], "/".join(url.split("/")[:3])
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
            page.goto(url)
            yield page
            assert not faults

    return visiting


@pytest.fixture(scope="package")
def blank_page(visit, tmp_path_factory):
    """For calling the page's modules."""
    with server(write_llama(tmp_path_factory.mktemp("model")), "--local", 1) as running, visit(running.url) as page:
        yield page
