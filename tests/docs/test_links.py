import re

import pytest

from docs.pages import CHECKOUT, PAGES

SOURCES = "bench", "kernels", "nodes", "swarm", "tests", "tools"


@pytest.mark.parametrize("page", PAGES.values(), ids=repr)
def test_links_lead_to_files_and_headings_that_exist(page):
    def is_dead(link):
        file, _, anchor = link.partition("#")
        target = page.path.parent / (file or page.name)
        return not target.is_file() or (anchor and anchor not in PAGES[target.name].anchors)

    assert [link for link in page.links if "://" not in link and is_dead(link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {link.removeprefix("docs/") for link in PAGES["README.md"].links} == {"README.md"}


def test_source_files_and_folders_that_are_named_exist():
    paths = [path for source in SOURCES for path in (CHECKOUT / source, *(CHECKOUT / source).rglob("*"))]
    endings = [path.as_posix() + "/" * path.is_dir() for path in paths]
    named = {(page.name, code) for page in PAGES.values() for code in page.code}
    named = {(page, code.lstrip("./")) for page, code in named if re.fullmatch(r"[\w./]+(\.py|\.js|/)", code)}
    assert named
    assert {(page, name) for page, name in named if not any(each.endswith(f"/{name}") for each in endings)} == set()
