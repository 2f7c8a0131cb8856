"""Lets commands share options: a parameter whose type is a dataclass stands for that dataclass's fields."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer must see it, with a parameter for each field."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if dataclasses.is_dataclass(each.annotation)
    }

    @functools.wraps(command)
    def flat_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        command(**values)

    parameters = [each for name, each in own.items() if name not in groups]
    parameters += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    flat_command.__signature__ = signature  # type: ignore[attr-defined]
    flat_command.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat_command


def given(group: object) -> dict[str, Any]:
    """Its options that have a value."""
    return {name: value for name, value in vars(group).items() if value is not None}
