"""Where an expression that reads both the candidate and the choice can have its peaks, judged by its arithmetic.

A product of two attributes peaks where both are extreme. A function of a distance may also peak where that is 0, which
the proposals of like nodes reach. Anything else, such as ``1 / (x + sender.y)``, may peak at any pair.
"""

import ast
from collections.abc import Callable
from enum import IntEnum
from typing import Literal, NamedTuple

from ...events.namespace import LogNamespace
from ...events.variables import EventVariable
from ...formula.expression import Expression


class Peaks(IntEnum):
    """The places to look, each of which includes those before it."""

    AT_EXTREMES = 0
    AMONG_THE_ALIKE = 1
    ANYWHERE = 2


#: A "size" is never below 0, and "negative" is minus a size. A "difference" is 0 between like nodes.
_Form = Literal["size", "negative", "difference", "any"]
_OPPOSITE: dict[_Form, _Form] = {"size": "negative", "negative": "size"}
_UNCHANGED = {"I", "_number", "radians", "deg2rad"}
_MAGNITUDES = {"abs", "absolute", "fabs", "square", "hypot"}
_KEEP_SIZES = {"sqrt", "log1p", "exp", "expm1", "tanh", "arcsin", "arctan", "minimum", "maximum", "clip"}
_MONOTONE = {"center", "standardize", "scale", "exp", "expm1", "tanh", "arctan", "minimum", "maximum", "clip"}
_OF_SIZES = {"log", "log2", "log10", "bs", "cr", "cs", "poly"}
_TESTS = {"_equal", "_in", "_and", "_or", "_not"}


class _Value(NamedTuple):
    sides: frozenset[str]
    form: _Form
    peaks: Peaks = Peaks.AT_EXTREMES


def _name(node: ast.expr) -> str:
    return ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else ""


def _bare(node: ast.expr) -> ast.expr:
    return _bare(node.args[0]) if isinstance(node, ast.Call) and _name(node) in _UNCHANGED else node


def is_indicator(expression: Expression) -> bool:
    """Tell whether an expression is a test, and so 0 or 1."""
    node = _bare(expression.tree)
    return isinstance(node, ast.Compare) or _name(node) in _TESTS


def peaks_of(expression: Expression, namespace: LogNamespace, is_size: Callable[[str], bool]) -> Peaks:
    """Judge an expression. `is_size` tells whether the variable with some key is never below 0."""
    return _Judge(expression, namespace, is_size).value(expression.tree).peaks


class _Judge:
    def __init__(
        self, expression: Expression, namespace: LogNamespace, is_size: Callable[[str], bool]
    ) -> None:
        self._keys = {f"_v{number}": key for number, key in enumerate(expression.keys)}
        self._namespace, self._is_size = namespace, is_size

    def value(self, node: ast.expr) -> _Value:
        node = _bare(node)
        if isinstance(node, ast.Name) and node.id in self._keys:
            return self._variable(self._keys[node.id])
        if isinstance(node, ast.Constant):
            return _Value(frozenset(), "size")
        if isinstance(node, ast.Call):
            # A method's owner is an operand too, and a function's name reads nothing.
            owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            operands = [one for one in owner if self.value(one).sides] + node.args
            operands += [word.value for word in node.keywords if self.value(word.value).sides]
        else:
            operands = [one for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr)]
        parts = [self.value(one) for one in operands]
        sides = frozenset().union(*(part.sides for part in parts))
        peaks = max((part.peaks for part in parts), default=Peaks.AT_EXTREMES)
        is_minus = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)
        if (
            len(sides) == 2
            and (is_minus or isinstance(node, ast.Compare) or _name(node) == "_equal")
            and self._are_alike(operands, parts)
        ):
            return _Value(sides, "difference" if is_minus else "any", Peaks.AMONG_THE_ALIKE)
        form = _form_of(node, parts) if parts else "any"
        return _Value(sides, form or "any", Peaks.ANYWHERE if form is None and len(sides) == 2 else peaks)

    def _variable(self, key: str) -> _Value:
        reading = self._namespace.readings[key]
        sides = frozenset("choice" if isinstance(one, EventVariable) else "node" for one in reading.inputs)
        if len(sides) == 2 and reading.is_given and reading.ends is None:  # same() and absdiff()
            return _Value(sides, "size", Peaks.AMONG_THE_ALIKE)
        return _Value(sides, "size" if len(sides) == 1 and self._is_size(key) else "any")

    def _are_alike(self, operands: list[ast.expr], parts: list[_Value]) -> bool:
        """Tell whether two operands, one of each side, are plain variables or the same function of one attribute."""
        if any(len(part.sides) != 1 for part in parts):
            return False
        if all(isinstance(_bare(one), ast.Name) for one in operands):
            return True
        first, second = ([self._word(part) for part in ast.walk(one)] for one in operands)
        return first == second

    def _word(self, node: ast.AST) -> object:
        if isinstance(node, ast.Name):
            return self._keys.get(node.id, node.id).removeprefix("sender.")
        return node.value if isinstance(node, ast.Constant) else getattr(node, "attr", type(node))


def _form_of(node: ast.expr, parts: list[_Value]) -> _Form | None:
    """Tell what an operation makes of its `parts`, or None if it may make new peaks."""
    name, forms = _name(node), [part.form for part in parts]
    are_sizes = set(forms) == {"size"}
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return _OPPOSITE.get(forms[0], forms[0])
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return "size" if are_sizes and isinstance(node.op, ast.Add) else "any"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
        return _product(parts[0], parts[1], is_ratio=isinstance(node.op, ast.Div))
    if isinstance(node, ast.Call) and name == "_power" and not parts[1].sides:
        is_even = getattr(_bare(node.args[1]), "value", None) in (2, 4)
        return "size" if forms[0] == "size" or (is_even and _has_plain_zero(parts[0])) else None
    if name in _MAGNITUDES and all(map(_has_plain_zero, parts)):
        return "size"
    if name == "sin" and forms == ["difference"]:
        return "difference"
    if (name in _KEEP_SIZES and are_sizes) or (name == "exp" and forms == ["negative"]):
        return "size"
    if name == "cos" and len(parts[0].sides) == 1:  # as of a latitude
        return "size"
    if name in _MONOTONE and sum(len(part.sides) for part in parts) <= 2:
        return "any"
    if name in _OF_SIZES and forms[0] == "size" and not any(p.sides for p in parts[1:]):
        return "any"
    return None


def _has_plain_zero(part: _Value) -> bool:
    return part.form != "any" or len(part.sides) < 2


def _product(left: _Value, right: _Value, is_ratio: bool) -> _Form | None:
    forms = {left.form, right.form}
    if forms <= {"size", "negative"}:
        return "size" if len(forms) == 1 else "negative"
    if "difference" in forms and not (right.sides and (is_ratio or left.sides)):
        return "difference"
    are_both_mixed = len(left.sides) == len(right.sides) == 2
    if not _has_plain_zero(right) and is_ratio or are_both_mixed and "any" in forms:
        return None
    return "any"
