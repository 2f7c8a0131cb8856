"""Jinja's sandbox keeps a template from Python's insides. This one also holds it to the current `Budget`.

Every loop and call reads the clock, and every value is measured when it is made, or before that if it could be huge.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import wraps
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from swarm.text import growth
from swarm.text.budget import current

MAX_CHARACTERS, _MAX_NAMES = 100_000, 500
SPECIALS = "the specials"  # where a rendering's variables hold them, under a name that no template can spell
_JINJAS_KEYWORDS = "_loop_vars", "_block_vars"


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "-", *growth.OPERATORS})

    def __init__(self, filters: dict[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(optimized=False, **options)
        self.filters = {
            name: _metered(each, growth.FILTERS.get(name))
            for name, each in (self.filters | {"replace": _replace} | filters).items()
            if name not in growth.REFUSED_FILTERS
        }
        self.filters |= {"_kept": _kept, "_text": _text, "_each": _each, "_joined": _joined}
        self.tests = {name: _metered(each, None) for name, each in self.tests.items()}
        self.globals["namespace"] = _Namespace
        del self.globals["lipsum"]

    def load(self, source: str) -> Template:
        """Compiling is not metered. It copies all variables at every branch, and lists them at every import."""
        if len(source) > MAX_CHARACTERS:
            raise SecurityError(f"it has more than {MAX_CHARACTERS:,} characters")
        tree = self.parse(source)
        names = {each.name for each in tree.find_all(nodes.Name)} | {each.name for each in tree.find_all(nodes.Macro)}
        if len(names) > _MAX_NAMES:
            raise SecurityError(f"it has more than {_MAX_NAMES} variables")
        return self.from_string(_Metering().visit(tree).set_environment(self))

    def concat(self, pieces: Iterable[str]) -> str:
        return current.get().join(pieces)

    def getitem(self, obj: Any, argument: Any) -> Any:
        current.get().tick()  # a filter's `attribute` is a path of any length
        return super().getitem(obj, argument)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return not (attr in growth.REFUSED_METHODS and callable(value)) and super().is_safe_attribute(obj, attr, value)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = current.get()
        if estimate := growth.OPERATORS.get(operator):
            budget.allow(estimate(budget, left, right))
        return budget.keep(self.binop_table[operator](left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        budget, arguments = current.get(), _listed(args)
        method = function if hasattr(function, "__self__") else getattr(function, "__wrapped__", None)  # as format is
        subject = getattr(method, "__self__", None)
        if isinstance(subject, str) and (estimate := growth.STRING_METHODS.get(function.__name__)):
            named = {name: value for name, value in kwargs.items() if name not in _JINJAS_KEYWORDS}
            budget.allow(estimate(budget, subject, *arguments, **named))
        budget.tick()
        result = super().call(context, function, *arguments, **kwargs)
        deletes = isinstance(subject, str) and function.__name__ == "replace" and not arguments[1]
        if deletes and (specials := context.get(SPECIALS)):  # as SmolLM3's template deletes "/think" from a message
            result = specials.after_deleting(subject, result)
        return budget.keep(result)


def _metered(function: Any, estimate: growth.Estimate | None) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))  # what comes before is Jinja's

    @wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        budget, arguments = current.get(), _listed(args) if estimate else args
        if estimate:
            budget.allow(estimate(budget, *arguments[first:], **kwargs))
        result = function(*arguments, **kwargs)
        return budget.each(result) if isinstance(result, Iterator) else budget.keep(result)

    return metered


def _listed(arguments: tuple[Any, ...]) -> list[Any]:
    """An estimate must see all of a lazy filter's items. `loop` is an iterator too, but has a length."""
    lazy = [isinstance(each, Iterator) and not isinstance(each, Sized) for each in arguments]
    return [current.get().keep(list(each)) if is_lazy else each for each, is_lazy in zip(arguments, lazy, strict=True)]


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """Its contents can change after it was measured."""
        return "<Namespace>"


@pass_context
def _replace(context: Context, s: Any, old: Any, new: Any, count: Any = None) -> Any:
    """Jinja's filter, by way of the method that `Sandbox.call` watches."""
    sandbox: Any = context.environment
    return sandbox.call(context, str(s).replace, str(old), str(new), -1 if count is None else count)


# These take the context so that Jinja does not run them while it compiles.
@pass_context
def _kept(_: Context, value: Any) -> Any:
    return current.get().keep(value)


@pass_context
def _text(_: Context, value: Any) -> str:
    return current.get().keep(str(value))


@pass_context
def _joined(_: Context, values: list[Any]) -> str:
    return current.get().join(map(str, values))


@pass_context
def _each(_: Context, items: Any) -> Iterator[Any]:
    budget = current.get()
    budget.allow(growth.FILTERS["list"](budget, items))
    return budget.each(items)


class _Metering(NodeTransformer):
    """Sends through the filters above whatever Jinja would compile to bare Python."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Block() | nodes.Extends() | nodes.Include() | nodes.Import() | nodes.FromImport():
                raise SecurityError("it is made of several templates")
            case nodes.EvalContextModifier():
                raise SecurityError("it uses autoescape")
            case nodes.For():
                node.iter = _through("_each", node.iter)
            case nodes.Output():
                node.nodes = [_through("_text", each) for each in node.nodes]
            case nodes.Call() | nodes.Filter() | nodes.Test() if node.dyn_args:
                node.dyn_args = _through("list", node.dyn_args)
            case nodes.Concat():
                return _through("_joined", nodes.List(node.nodes))
            case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const())]):
                pass  # the commonest by far, and never slow
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load") | nodes.Compare():
                return _through("_kept", node)
            case nodes.Getitem(arg=nodes.Slice()):
                return _through("_kept", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)
