"""Renders chat templates in the dialect of Jinja that transformers gives them. They are untrusted, so in a sandbox."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from swarm.errors import InputError, ModelError
from swarm.text.budget import Budget, current
from swarm.text.failures import one_line
from swarm.text.sandbox import SPECIALS, Sandbox
from swarm.text.specials import Specials
from swarm.text.tokenizer import ESCAPE

_REASON_CHARACTERS = 500
_DATE_PATTERN_CHARACTERS = 100


def render(template: str, variables: Mapping[str, Any], specials: Specials | None = None) -> str:
    token = current.set(Budget(variables))
    try:
        return _compiled(template).render({**variables, SPECIALS: specials})
    except (jinja2.TemplateSyntaxError, SyntaxError, SecurityError, RecursionError) as error:
        raise ModelError(
            f"the model's chat template is broken ({_reason(error)}): use --raw, or generate() in Python"
        ) from error
    except Exception as error:  # a template is a program, and can fail in any way on a conversation it doesn't expect
        raise InputError(
            f"the model's chat template refuses this conversation ({_reason(error)}): change it"
        ) from error
    finally:
        current.reset(token)


def _reason(error: Exception) -> str:
    return one_line(error).replace(ESCAPE, "")[:_REASON_CHARACTERS]


@lru_cache(maxsize=16)
def _compiled(template: str) -> jinja2.Template:
    jinja = Sandbox({"tojson": _to_json}, trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation])
    jinja.globals |= {"raise_exception": _refuse, "strftime_now": _strftime_now}
    return jinja.load(template)


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML and sorts keys."""
    if isinstance(indent := options.get("indent"), int):
        current.get().allow(indent)
    return current.get().join(json.JSONEncoder(ensure_ascii=ensure_ascii, **options).iterencode(value))


def _refuse(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern[:_DATE_PATTERN_CHARACTERS])
