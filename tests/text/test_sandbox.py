"""Hostile templates are stopped in little time and memory, and honest ones render as under plain Jinja."""

import tracemalloc

import jinja2
import pytest

from swarm.errors import ModelError
from swarm.text import budget
from swarm.text.sandbox import MAX_CHARACTERS
from swarm.text.template import render

HI = {"messages": [{"role": "user", "content": "Hi"}]}
BIG = "{% set big = 'ab ' * 30000 %}{% set ns = namespace(x=big) %}"


def repeated(step, start="big"):
    return f"{{% set ns.x = {start} %}}{{% for _ in range(99) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ ns.x }}}}"


HUGE_EXPRESSIONS = [
    *("'a' * 10**9", "10**9 * [1]", "[big] * 9999", "9 ** (9**9)", "('f' * 99999) | int(base=16)"),
    *("'a' | center(10**9)", "'a' | center(width=10**9)", "'a'.ljust(10**9)", "('a' | safe).zfill(10**9)"),
    *("'%999999999s' % 'a'", "'%*s' % (10**9, 'a')", "'%(a).999999999f' | format(a=1)", "'%(a)s' * 9999 % {'a': big}"),
    *("'{:>999999999}'.format(1)", "'{:{}}'.format(1, '999999999')", "('{0}' * 9999).format(big)"),
    *("('{a}' * 9999).format_map({'a': big})", "big | replace('a', big)", "big.replace('', big)"),
    *("big | join(big)", "big.join(big)", "big.join(range(9999) | map('string'))", "range(9999) | join(d=big)"),
    *("('\n' * 9999) | indent(99999, blank=true)", "[[1]] | tojson(indent=10**9)", "[1] | batch(10**8, 0) | list"),
    *("range(9999) | list | tojson(separators=(big, big))", "[1] | slice(10**8) | list", "1 | round(-(10**9))"),
    *("([1] * 9) | map('center', 10**9) | list", "('猫' * 10**6) | list", "cycler(*'猫' * 10**6)"),
    *("([[1]] * 30000) | sum(start=[])", "big.rfind('a' + big[:9999] + 'c')", "big.strip(big)"),
]
HUGE = [
    *(f"{{{{ {each} }}}}" for each in HUGE_EXPRESSIONS),
    *map(repeated, ["ns.x + ns.x", "ns.x ~ ns.x", "[ns.x, ns.x] | join", "'%s%s' % (ns.x, ns.x)", "ns.x | tojson"]),
    *(repeated(each, "1") for each in ["[ns.x, ns.x]", "(ns.x, ns.x)", "{1: ns.x, 2: ns.x}", "dict(a=ns.x, b=ns.x)"]),
    repeated("ns.x * ns.x", "3"),
    "{% for _ in range(9999) %}{{ big }}{% endfor %}",
    "{% set x %}{% for _ in range(9999) %}{{ big }}{% endfor %}{% endset %}",
    "{% macro f(x) %}{{ f(x ~ x) }}{% endmacro %}{{ f('a') }}",
    "{% for _ in range(9999) %}{% set ns.x = namespace(a=ns.x, b=big.upper()) %}{% endfor %}",
    "{% macro f() %}{% set x = (big * 9)[1:] %}{{ f() }}{{ x }}{% endmacro %}{{ f() }}",
]
ENDLESS = [
    "{% for a in range(30000) %}{% for b in range(30000) %}{% endfor %}{% endfor %}",
    "{% for a in big %}{% for b in big if false %}{% endfor %}{% endfor %}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% for a in [1] recursive %}{% if loop.depth < 9 %}{% set _ = loop(big) %}{% endif %}{% endfor %}",
    "{% for a in [1] recursive %}{% if loop.depth < 2 %}{{ loop(big) }}{% endif %}{% for b in big %}{% endfor %}"
    "{% endfor %}",
    "{{ big | map(attribute='0.' * 99999 + '0') | list }}",
    "{{ range(0, 20000 * (2**61 - 1), 2**61 - 1) | unique | list | length }}",
]


@pytest.mark.parametrize("template", HUGE)
def test_nothing_huge_is_made(template, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 100)
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=r"it (makes|holds).* more than"):
            render(BIG + template, HI)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("template", ENDLESS)
def test_nothing_runs_on(template, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 0.03)
    with pytest.raises(ModelError, match="it runs for more than"):
        render(BIG + template, HI)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ " + "(" * 9999 + " }}", "recursion"),
        ("{% for a in [] %}" * 30 + "{% endfor %}" * 30, "nested"),
        ("a" * (MAX_CHARACTERS + 1), "more than 100,000 characters"),
        ("".join(f"{{% set a{n} = 1 %}}" for n in range(501)), "more than 500 variables"),
        ("{% autoescape true %}<{% endautoescape %}", "autoescape"),
        ("{% include 'other.jinja' %}", "several templates"),
        ("{{ (1).to_bytes(10**9) }}", "unsafe"),
        ("{{ '\t'.expandtabs(10**9) }}", "unsafe"),
        ("{{ '{0.__class__.__mro__}'.format('') }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ 'a' | wordwrap(1) }}", "wordwrap"),
    ],
    ids=lambda value: value[:30],
)
def test_a_template_beyond_the_limits_is_called_broken(template, cause):
    with pytest.raises(ModelError, match=f"broken.*{cause}"):
        render(template, HI)


def test_a_namespace_that_holds_another_twice_prints_short():
    assert len(render(BIG + repeated("namespace(a=ns.x, b=ns.x)", "1"), HI)) < 100


HONEST = """
{%- set ns = namespace(text='', seen=[]) %}
{%- macro quoted(words) %}"{{ words | trim | replace('\n', ' ') | indent(2) }}"{% endmacro %}
{%- for message in messages[1:] if message.role in ('user', 'assistant') %}
    {%- set before, _, after = message['content'].partition('</think>') %}
    {%- set ns.text = ns.text + '<{}|{:>5}>'.format(message.role, loop.revindex) ~ quoted(after or before) %}
    {%- set ns.seen = ns.seen + [loop.index0 % 3] %}
    {%- if not loop.last %}{{ '%s %03d' % (loop.nextitem.role, loop.length) }}{% endif %}
    {{- message.content.rsplit('</think>', 1)[-1].lstrip('\n ') + '-' * 3 }}
{%- endfor %}
{{- ns.text }}{{ ns.seen | unique | sort | join(', ') }}{{ '<'|safe + '<' }}
{{- '|'.join(messages | selectattr('role', 'eq', 'user') | map(attribute='content')) }}
{%- filter upper %}{{ {'a': none} | dictsort }}{% endfilter %}"""


def test_a_long_conversation_renders_as_under_plain_jinja():
    """It makes 500 MB of strings on the way, and drops them."""
    turn = [{"role": "user", "content": "Why?\n" * 100}, {"role": "assistant", "content": "Hm</think>\n猫 so" * 20}]
    variables = {"messages": [dict(each) for each in turn * 500]}
    plain = jinja2.Environment(trim_blocks=True, lstrip_blocks=True).from_string(HONEST)
    assert render(HONEST, variables) == plain.render(variables)
