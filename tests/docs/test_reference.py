"""The manual names all that the programs and the library offer, and nothing else."""

import re
from dataclasses import fields

import pytest

import swarm
from docs.pages import PAGES, PROGRAMS, call_in
from nodes.programs import finished
from swarm.generation.sampling import Sampling
from swarm.options import Options
from swarm.stored import Stored

OWN_PAGES = {"serve": "http.md", "service": "http.md", "batch": "batch.md"}
OF_OTHER_PROGRAMS = {"--model", "--model_args", "--prefer-binary", "--transformers", "--layers", "--fuse-qkv"}


def options_in(*texts):
    return {option for text in texts for option in re.findall(r"(?<![\w-])--\w[\w-]*", text)}


def words_in_code(*names):
    return {word for name in names for code in PAGES[name].code for word in re.findall(r"\w+", code)}


@pytest.fixture(scope="module")
def offered():
    """The options in `--help`, for each (program,) and each (program, command)."""

    def read(program, *command):
        text, _, commands = finished(program, *command, "--help").stdout.partition("\nCommands:")
        options[program, *command] = options_in(*re.findall(r"^  (?:-\w, )?--\S+", text, re.MULTILINE))
        for name in re.findall(r"^  (\w+)", commands, re.MULTILINE):
            read(program, name)

    options = {}
    for program in PROGRAMS:
        read(program)
    return options


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_table_of_commands_is_that_of_help(offered, program):
    section = PAGES["commands.md"].path.read_text("utf-8").split(f"\n## {program}\n")[1]
    rows = section.split("| command | does |")[1].split("\n\n")[0].splitlines()
    listed = {name for row in rows for name in re.findall(r"`(\w+)", row.split(" | ")[0])}
    assert listed == {call[1] for call in offered if call[0] == program and call[1:]}


def test_every_option_is_documented(offered):
    for call, options in offered.items():
        pages = "commands.md", "sampling.md", OWN_PAGES.get(call[-1], "commands.md")
        assert options - options_in(*(code for name in pages for code in PAGES[name].code)) == set(), call


@pytest.mark.parametrize("page", PAGES.values(), ids=repr)
def test_every_command_and_option_that_is_named_exists(offered, page):
    for program, *words in filter(None, map(call_in, page.shell_lines + page.code)):
        command = [word for word in words[:1] if not word.startswith("-")]
        assert options_in(*words) <= offered[program, *command], words
    named = options_in(*(code for code in page.code if code.startswith("--")))
    assert named - OF_OTHER_PROGRAMS - set().union(*offered.values()) == set()


@pytest.mark.parametrize(
    ("kind", "page"),
    [
        *((kind, "python.md") for kind in (Options, swarm.Piece, swarm.Score, swarm.Status, swarm.DeviceStatus)),
        *((kind, "sampling.md") for kind in (Sampling, swarm.Logprob)),
    ],
)
def test_every_field_is_documented(kind, page):
    assert {field.name for field in fields(kind)} - words_in_code(page) == set()


def test_all_that_the_library_exports_is_documented():
    names = {*swarm.__all__, *(name for name in vars(swarm.Swarm) if not name.startswith("_"))}
    assert names - words_in_code("python.md", "replies.md") == set()


def test_the_example_of_stored_settings_has_them_all():
    (example,) = PAGES["setup.md"].examples("json")
    assert set(re.findall(r'"(\w+)":', example)) == {"format", *(field.name for field in fields(Stored))}
