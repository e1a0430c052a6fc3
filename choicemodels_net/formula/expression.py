"""One Python expression of a formula, such as ``np.sqrt(deg)``, evaluated on any set of rows."""

import ast
import builtins
import inspect
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from types import CodeType
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..base.aliases import Column, Indexed, SavedState
from ..base.errors import PACKAGE, unknown_name
from .formulaic_adapter import is_stateful
from .safety import check_is_safe
from .transforms import FORMAT_1_FUNCTIONS, FUNCTIONS, LOGIC
from .within import STATISTICS, Statistic, scaled

_SUMMARIES = {"mean", "median", "std", "var", "min", "max", "sum", "quantile", "percentile", "rank", "qcut"}

_SMOOTH_FUNCTIONS = {"I", "log", "log1p", "log2", "log10", "exp", "exp2", "expm1", "sqrt", "square", "tanh"}
_SMOOTH_FUNCTIONS |= {"center", "standardize", "scale", "poly"}
_SMOOTH_SYNTAX: tuple[type[ast.AST], ...] = (
    ast.Name,
    ast.Load,
    ast.Constant,
    ast.keyword,
    ast.BinOp,
    ast.UnaryOp,
    ast.USub,
    ast.UAdd,
)
_SMOOTH_SYNTAX += (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


class Namespace(Protocol):
    """The variables that some data offers to formulas. `where` is true for the model's alternatives."""

    where: "Expression | None"

    def resolve(self, node: ast.expr, environment: "Environment") -> str | None:
        """Return the key of the variable that `node` spells, or None if it spells none."""

    def known_names(self) -> list[str]: ...

    def is_smooth(self, key: str) -> bool:
        """Tell whether a variable hides no jump or bend of its own making."""

    def set_statistic(self, name: str, statistic: Statistic, expression: "Expression") -> str:
        """Return the key of a statistic of `expression` in each choice set, which the function `name` needs."""


class Columns(Protocol):
    """The values of variables on some rows."""

    def __len__(self) -> int: ...

    def compact(self, keys: list[str], labels: bool = False) -> tuple[list[Column], np.ndarray | None]:
        """Return the variables' values, and each row's position in them, or None if they are by row.

        With `labels`, text that looks like numbers is meant as categories.
        """

    def take(self, positions: np.ndarray) -> "Columns": ...

    def once(self, owner: object, compute: Callable[["Columns"], Indexed]) -> Indexed:
        """Return ``compute(self)``, values and their index. A table computes them once, on all of its rows."""


def column(columns: Columns, key: str) -> Column:
    """Return one variable's value in every row."""
    (values,), index = columns.compact([key], labels=True)
    return values if index is None else values[index]


class Environment:
    """The user's own names. Those that a formula uses are kept, so that later changes do not reach it.

    One that `is_restricted` comes from a file, and lets expressions call only the known transforms. If the
    fit `is_format_1`, they mean what they did then.
    """

    def __init__(
        self, names: Mapping[str, object], is_restricted: bool = False, is_format_1: bool = False
    ) -> None:
        self.names, self.is_restricted, self.is_format_1 = names, is_restricted, is_format_1
        self.used: dict[str, object] = {}
        self._members: dict[str, set[str | None]] = {}  # the attributes read of each name; None for the whole
        self.unsafe: ValueError | None = None

    @classmethod
    def of_caller(cls) -> "Environment":
        """Capture the names where the user's code called into this package."""
        frame = inspect.currentframe()
        while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == PACKAGE:
            frame = frame.f_back
        return cls({} if frame is None else {**frame.f_globals, **frame.f_locals})

    def find(self, name: str) -> Any:
        """Look a name up, or raise KeyError. The formula language comes first, as users name a log `log`."""
        if self.is_format_1 and name in FORMAT_1_FUNCTIONS:
            return FORMAT_1_FUNCTIONS[name]
        if name in FUNCTIONS:
            return FUNCTIONS[name]
        if name in self.names:
            return self.used.setdefault(name, self.names[name])
        return vars(builtins)[name]

    def literal(self, node: ast.expr) -> Any:
        """Evaluate an argument of a feature, such as its window."""
        try:
            names = {part.id: self.find(part.id) for part in ast.walk(node) if isinstance(part, ast.Name)}
        except KeyError as error:
            raise ValueError(f"Unknown name {error} in {ast.unparse(node)!r}. Put text in quotes.") from None
        self.vet(node, ast.unparse(node))
        return eval(_compiled(node), names)

    def vet(self, tree: ast.expr, text: str, n_variables: int = 0) -> None:
        """Note, or in a restricted environment refuse, what a saved file may not run."""
        owners = {node.value: node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                self._members.setdefault(node.id, set()).add(owners.get(node))
        data = {
            name for name, value in self.used.items() if not callable(value) and not inspect.ismodule(value)
        }
        try:
            check_is_safe(tree, text, data | {f"_v{number}" for number in range(n_variables)})
        except ValueError as error:
            if self.is_restricted:
                raise
            self.unsafe = error

    def saved_names(self) -> SavedState:
        """Return the user's names as a file holds them: of a table, only the columns that were read."""
        if self.unsafe is not None:
            raise self.unsafe
        names = dict(self.used)
        for name, value in names.items():
            members = self._members.get(name, {None})
            if isinstance(value, pd.DataFrame) and all(_is_column(value, member) for member in members):
                names[name] = value.loc[:, value.columns.isin(members)]
        return names

    def close(self) -> None:
        """Let go of every name that no formula used."""
        self.names = self.used

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "names": self.used}


def _is_column(table: pd.DataFrame, attribute: str | None) -> bool:
    return attribute is not None and attribute in table.columns and not hasattr(pd.DataFrame, attribute)


def _compiled(tree: ast.expr) -> CodeType:
    """Compile the very tree that was checked. Printed and read again, a quoted name would become code."""
    try:
        return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")
    except SyntaxError as error:
        raise ValueError(f"Cannot read {ast.unparse(tree)!r}: {error.msg}.") from None


def parse(text: str) -> ast.expr:
    """Parse an expression in which odd names may stand in backticks."""
    quoted = re.sub(r"""("[^"]*"|'[^']*')|`([^`]*)`""", lambda m: m[1] or f"Q({m[2]!r})", text.strip())
    try:
        return ast.parse(quoted, mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"Cannot read {text!r}: {error.msg}. Put a name with spaces in backticks.") from None


class Expression:
    """An expression with its variables found, and a state for each transform that learns from data.

    Attributes
    ----------
    keys : list of str
        The variables that it reads.
    is_plain : bool
        Whether it is one variable and nothing else.
    is_smooth : bool
        Whether it is known to have no jump or bend: it is made of arithmetic, logs and the like.
    summarizes : bool
        Whether it takes a mean, a median or the like of a variable.
    reads_whole_sets : bool
        Whether it holds ``zscore`` or ``share``.
    states : list of dict
        What its transforms have learned.
    """

    def __init__(
        self,
        text: str,
        namespace: Namespace,
        environment: Environment,
        is_name: bool = False,
        labels: bool = False,
    ) -> None:
        if not isinstance(text, str):
            raise ValueError(f"Expected a name or an expression as text, not a {type(text).__name__}.")
        self.text = text
        whole = ast.Name(text, ast.Load())
        is_name &= ".dt." not in text  # formulaic takes any dotted text for a name
        # A column may have any name, so the text is first tried as one.
        tree = whole if is_name or namespace.resolve(whole, environment) is not None else parse(text)
        finder = _VariableFinder(namespace, environment)
        tree = finder.visit(tree)
        self.is_plain = isinstance(tree, ast.Name)
        self.keys, self._names, self.reads_whole_sets = finder.keys, finder.names, finder.reads_whole_sets
        # A set's statistics may change by many orders of magnitude from one choice to the next.
        self.is_smooth = all(map(namespace.is_smooth, self.keys)) and not self.reads_whole_sets
        rewriter, self.summarizes = _Rewriter(environment), False
        if not self.is_plain:  # a lone variable has no syntax to check or to rewrite
            environment.vet(tree, text, len(self.keys))
            self.is_smooth &= all(map(_is_smooth, ast.walk(tree)))
            tree = rewriter.visit(tree)
            self.summarizes = any(map(_is_summary, ast.walk(tree)))
        self._tree, self.states, self._labels = tree, rewriter.states, labels or rewriter.wants_labels
        self._environment = environment
        if not self.keys:
            missing = [name for name in self._names if name not in FUNCTIONS] or [text]
            raise unknown_name("name in the formula", missing[0], namespace.known_names())

    @property
    def depends_on_other_rows(self) -> bool:
        """Whether it is known to learn from the data, or to summarise it."""
        return bool(self.states) or self.summarizes or self.reads_whole_sets

    @property
    def tree(self) -> ast.expr:
        """The syntax that is evaluated, in which ``_v0``, ``_v1`` and so on stand for the `keys`."""
        return self._tree

    @cached_property
    def _code(self) -> CodeType:
        return _compiled(self._tree)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_code"}

    def compact(self, columns: Columns, chosen: np.ndarray | None = None) -> Indexed:
        """Evaluate on as few values as `columns` needs. Return them, and each row's position in them."""
        values, index = columns.compact(self.keys, self._labels)
        return (values[0] if self.is_plain else self.on_values(values, chosen)), index

    def on_values(self, values: list[Column], chosen: np.ndarray | None = None) -> Any:
        """Evaluate on the values of `keys`. Transforms that are yet to learn see which rows are `chosen`."""
        scope = {name: self._environment.find(name) for name in self._names}
        scope |= {f"_v{number}": _operand(array) for number, array in enumerate(values)}
        try:
            with np.errstate(all="ignore"):
                return eval(self._code, {**LOGIC, **scope, "_states": self.states, "_chosen": chosen})
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            raise ValueError(f"Cannot evaluate {self.text!r}: {error}") from error

    def __call__(self, columns: Columns) -> Column:
        """Evaluate to one array, with a value for every row."""
        values, index = columns.once(self, self._array)
        return values if index is None else values.take(index)

    def _array(self, columns: Columns) -> Indexed:
        values, index = self.compact(columns)
        values = getattr(values, "values", values)
        if not isinstance(values, pd.Categorical):
            values = np.asarray(values, order="C")
        if values.ndim != 1:
            raise ValueError(f"{self.text!r} must give one value for each alternative.")
        return values, index

    def numbers(self, columns: Columns) -> np.ndarray:
        """Evaluate to a float for every row."""
        values = self(columns)
        if values.dtype.kind not in "biuf":
            raise ValueError(f"{self.text!r} must be a number, not a value such as {values[0]!r}.")
        return values.astype(float, copy=False)

    def truth(self, columns: Columns) -> np.ndarray:
        """Evaluate to True or False for every row."""
        values = self(columns)
        if values.dtype != bool and (values.dtype.kind not in "iuf" or ((values != 0) & (values != 1)).any()):
            odd = next(value for value in np.asarray(values).tolist() if value not in (0, 1))
            raise ValueError(
                f"{self.text!r} must be true or false, or 1 or 0, not {odd!r}. Compare it with something, "
                f"as in I({self.text} == {odd!r})."
            )
        return values.astype(bool, copy=False)


def _is_summary(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call)
        and getattr(node.func, "attr", getattr(node.func, "id", None)) in _SUMMARIES
        and re.search(r"\b_v\d", ast.unparse(node)) is not None
    )


def _is_smooth(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).removeprefix("np.") in _SMOOTH_FUNCTIONS
    if isinstance(node, ast.Attribute):
        return ast.unparse(node.value) == "np"
    return isinstance(node, _SMOOTH_SYNTAX)


def _operand(values: Column) -> pd.Series:
    """Widen numbers, so that arithmetic on a compact column neither overflows nor treats + as or."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.dtype.itemsize < 8:
        values = values.astype(float if values.dtype.kind == "f" else np.int64)
    return pd.Series(values, copy=False)


class _VariableFinder(ast.NodeTransformer):
    """Replace the variables by numbered names, and check that every other name exists."""

    def __init__(self, namespace: Namespace, environment: Environment) -> None:
        self._namespace, self._environment = namespace, environment
        self.keys: list[str] = []
        self.names: list[str] = []
        self.reads_whole_sets = False

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and len(node.args) == 1:
            node = ast.Name(str(self._environment.literal(node.args[0])), ast.Load())
        if isinstance(node, ast.Call) and ast.unparse(node.func) in STATISTICS:
            return self._scale_within_sets(ast.unparse(node.func), node)
        if isinstance(node, ast.Name | ast.Attribute | ast.Call):
            key = self._namespace.resolve(node, self._environment)
            if key is not None:
                return self._variable(key)
        return super().visit(node)

    def _variable(self, key: str) -> ast.Name:
        if key not in self.keys:
            self.keys.append(key)
        return ast.Name(f"_v{self.keys.index(key)}", ast.Load())

    def _scale_within_sets(self, name: str, call: ast.Call) -> ast.expr:
        if len(call.args) != 1 or call.keywords:
            raise ValueError(f"{name}() takes one expression, as in {name}(repeat).")
        inner = Expression(ast.unparse(call.args[0]), self._namespace, self._environment)
        if inner.states or inner.summarizes:
            raise ValueError(
                f"In {name}({inner.text}), the inner transform learns from all choices, and {name} works within "
                f"each. Put that transform outside {name}(), or use explicit numbers."
            )
        self.reads_whole_sets = True
        return scaled(
            name,
            self.visit(call.args[0]),
            lambda statistic: self._variable(self._namespace.set_statistic(name, statistic, inner)),
        )

    def visit_Name(self, node: ast.Name) -> ast.Name:
        try:
            self._environment.find(node.id)
        except KeyError:
            raise unknown_name("name in the formula", node.id, self._namespace.known_names()) from None
        self.names.append(node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        # What is called is a function or a method, even where a column has its name.
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
        else:
            node.func = (
                self.visit_Name(node.func) if isinstance(node.func, ast.Name) else self.visit(node.func)
            )
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node


class _Rewriter(ast.NodeTransformer):
    """Give transforms their state, and make ``and``, ``or``, ``not`` and ``in`` work row by row."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.states: list[SavedState] = []
        self.wants_labels = False

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = node.func.id if isinstance(node.func, ast.Name) else None
        self.wants_labels |= name == "C" or bool(re.match(r"_v\d+\.", ast.unparse(node.func)))
        if name and is_stateful(self._environment.find(name)):
            node.keywords.append(ast.keyword("_state", parse(f"_states[{len(self.states)}]")))
            self.states.append({})
        if name == "each":
            node.keywords.append(ast.keyword("_chosen", parse("_chosen")))
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return _call("_and" if isinstance(node.op, ast.And) else "_or", *map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not | ast.Invert):
            return _call("_not", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise ValueError("In Python, ^ is no power. Write ** instead, as in I(x ** 2).")
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, ast.BitAnd | ast.BitOr):
            return _call("_bit_and" if isinstance(node.op, ast.BitAnd) else "_bit_or", left, right)
        if isinstance(node.op, ast.Pow):
            return _call("_power", _call("_number", left), _call("_number", right))
        return ast.BinOp(_call("_number", left), node.op, _call("_number", right))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in [node.left, *node.comparators]]
        tests: list[ast.expr] = []
        for left, operator, right in zip(sides, node.ops, sides[1:], strict=False):
            if isinstance(operator, ast.In | ast.NotIn):
                found = _call("_in", left, right)
                tests.append(found if isinstance(operator, ast.In) else _call("_not", found))
            elif isinstance(operator, ast.Eq | ast.NotEq):
                equal = _call("_equal", left, right)
                tests.append(equal if isinstance(operator, ast.Eq) else _call("_not", equal))
            else:
                tests.append(ast.Compare(left, [operator], [right]))
        return tests[0] if len(tests) == 1 else _call("_and", *tests)


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])
