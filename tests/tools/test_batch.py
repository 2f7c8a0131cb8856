"""A batch's files and its window, which need no model."""

import asyncio

import pytest

from swarm import InputError
from swarm_tools.batch.output import Stamp, open_output
from swarm_tools.batch.rows import MAX_ROW_CHARACTERS
from swarm_tools.batch.source import Source
from swarm_tools.batch.window import in_order

STAMP = Stamp("aaaa", "bbbb", "cccc")


@pytest.fixture
def source(tmp_path):
    def source(name="in.txt", content="one\ntwo\n"):
        (tmp_path / name).write_bytes(content.encode(errors="surrogateescape"))
        return Source(tmp_path / name)

    return source


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'prompt,seed\n"a, b; é",1\n"two\n\n""lines""",2\n'),
        ("a.CSV", '\ufeffMy prompts;;\r\n\r\nSeed ; PROMPT;Note\r\n1;"a, b; é"\r\n;;\r\n2;"two\r\n\r\n""lines""";x'),
        ("a.tsv", 'Prompt\tseed\na, b; é\t1\nPrompt\tseed\n"two\n\n""lines"""\t2\t\n'),
        ("a.csv", '\ufeffprompt,seed\n"a, b; é",01\n\ufeff"seed","prompt"\n+2,"two\n\n""lines"""\n'),
        ("a.csv", 'Prompt\n\nprompt,seed\n"a, b; é",1\n"two\n\n""lines""",2\n'),
        ("a.csv", 'Prompt;\n;\nseed;prompt\n1;"a, b; é"\n2;"two\n\n""lines"""\n'),
        ("a", '\ufeff{"Prompt": "a, b; é", "seed": 1}\r\n\r\n{"seed": 2, "prompt": "two\\n\\n\\"lines\\""}'),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(source, name, content):
    expected = [{"prompt": "a, b; é", "seed": 1}, {"prompt": 'two\n\n"lines"', "seed": 2}]
    assert [row.fields for row in source(name, content)] == expected


@pytest.mark.parametrize(("name", "content"), [("a.txt", "\ufeffa, b\r\n \r\nc"), ("a.csv", 'prompt\na, b\n"c"\n')])
def test_commas_stay_in_a_file_of_one_column(source, name, content):
    assert [(row.fields["prompt"]) for row in source(name, content)] == ["a, b", "c"]


@pytest.mark.parametrize(
    ("name", "first", "bad", "cause"),
    [
        ("a.txt", "a", "caf\udce9", "not UTF-8"),
        pytest.param("a.txt", "a", "x" * 3 * MAX_ROW_CHARACTERS, "over 2,000,000", id="long line"),
        pytest.param("a.csv", "prompt", '"' + "x" * 3 * MAX_ROW_CHARACTERS + '"', "over 2,000,000", id="long cell"),
        pytest.param("a.jsonl", '"a"', "[" * 5000, "not JSON", id="deep"),
        ("a.csv", "prompt,id", "a,b,c", "3 cells"),
        ("a.csv", "prompt,id", '"a" b,c', "quotes"),
    ],
)
def test_a_bad_row_spares_the_next(source, name, first, bad, cause):
    *_, row, last = source(name, f'{first}\n{bad}\n"next"\n')
    assert (row.line, last.line) == (2, 3)
    assert cause in row.problem and "next" in last.fields["prompt"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "\n \n", "no rows"),
        ("a.txt", "\udcff\udcfea\0\n\0", "not UTF-8"),
        ("a.json", '[\n"a"\n]', "several lines"),
        ("a.json", '[{"prompt": "a"}, {"prompt": "b"}]', "array of rows"),
        ("a.json", '["a",\n "b"]', "array of rows"),
        ("a.csv", "question\nWhy?\n", "no column is named prompt"),
        ("a.csv", "prompt,Prompt\na,b\n", "two columns"),
        ("a.csv", 'prompt\na\n"b\nc\n', "quote opened on line 3"),
    ],
)
def test_an_unclear_file_is_refused(source, name, content, cause):
    with pytest.raises(InputError, match=cause):
        source(name, content)


def test_numbers_as_people_and_pandas_write_them(source):
    (row,) = source("a.csv", "prompt,temperature,top_p,seed\na,.7,NaN,x\n")
    assert row.fields == {"prompt": "a", "temperature": 0.7, "top_p": None, "seed": "x"}
    (row,) = source("a.jsonl", '{"id": NaN, "prompt": "a", "custom_id": -Infinity}')
    assert row.fields == {"id": None, "prompt": "a", "custom_id": "-Infinity"}


def test_a_decimal_comma_is_read_and_one_of_thousands_is_not(source):
    (row,) = source("a.csv", "prompt;temperature;min_p;max_tokens\n1,5;1,25;0,005;1,200\n")
    assert row.fields == {"prompt": "1,5", "temperature": 1.25, "min_p": 0.005, "max_tokens": "1,200"}


def test_a_prompt_that_lists_the_word_prompt_is_no_header(source):
    (row,) = source("a.csv", "prompt\nGive a synonym of quick, prompt, early\n")
    assert row.fields == {"prompt": "Give a synonym of quick, prompt, early"}


def test_only_columns_that_resemble_an_option_get_a_warning(source):
    table = source("a.csv", "prompt,Max Token,topic,author,sytem,n,seed\na,1,b,c,d,2,3\n")
    assert list(table.warnings) == ["max_token", "sytem", "n"]
    assert table.warnings["max_token"].endswith("did you mean max_tokens?")


def test_an_input_that_changes_stops_the_job(source):
    rows = iter(source())
    next(rows)
    source(content="other\n")
    with pytest.raises(InputError, match="changed"):
        next(rows)


def finish(path, source, stamp=STAMP):
    with open_output(path, source) as output:
        output.resume(stamp, rows := iter(source))
        for row in rows:
            output.append(stamp, {"line": row.line, "text": "é\n"})
    return path.read_bytes()


def test_an_output_cut_at_any_byte_resumes(source, tmp_path):
    prompts, out = source(), tmp_path / "out"
    whole = finish(out, prompts)
    for size in range(len(whole) + 1):
        out.write_bytes(whole[:size])
        assert finish(out, prompts) == whole
    out.write_bytes(whole[: whole.index(b"\n") + 5] + bytes(100))
    assert finish(out, prompts) == whole


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda whole: b"my notes", "not the output of a batch"),
        (lambda whole: whole.replace(b"aaaa", b"dddd"), "another input file"),
        (lambda whole: whole.replace(b"1-aaaa", b"2-aaaa"), "another version"),
        (lambda whole: whole.partition(b"\n")[2], "line 1 .* edited"),
        (lambda whole: whole + b"my notes", "line 3 .* edited"),
        (lambda whole: whole * 2, "line 3 .* edited"),
    ],
)
def test_a_file_that_is_not_this_jobs_is_left_alone(source, tmp_path, edit, cause):
    out = tmp_path / "out"
    out.write_bytes(edited := edit(finish(out, source())))
    with pytest.raises(InputError, match=cause):
        finish(out, source())
    assert out.read_bytes() == edited


def test_the_output_is_neither_the_input_nor_in_use(source, tmp_path):
    prompts = source()
    with pytest.raises(InputError, match="is the input"):
        finish(prompts.path, prompts)
    with open_output(tmp_path / "out", prompts), pytest.raises(InputError, match="another batch"):
        finish(tmp_path / "out", prompts)


def test_work_goes_on_behind_a_slow_head_within_both_bounds():
    running, seen = set(), []

    async def work(number):
        running.add(number)
        seen.append(len(running))
        for _ in range(1 if number else 1000):
            await asyncio.sleep(0)
        running.remove(number)
        return number, len(seen)

    async def main():
        return [result async for result in in_order(map(work, range(100)), running=4, held=30)]

    numbers, started = zip(*asyncio.run(main()), strict=True)
    assert (numbers, started[0], max(seen)) == (tuple(range(100)), 30, 4)
