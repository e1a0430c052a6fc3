"""What an expression in a saved file may do: arithmetic, comparisons and calls of the known transforms."""

import ast

import numpy as np

from .transforms import FUNCTIONS

_SYNTAX = (
    ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Dict, ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare,
    ast.Call, ast.keyword, ast.Attribute, ast.operator, ast.boolop, ast.unaryop, ast.cmpop, ast.Load,
)  # fmt: skip
_MODULE_MEMBERS = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"where", "clip", "digitize", "round", "isin", "nan_to_num", "array", "inf", "nan", "pi", "e"},
    "pd": {"cut", "Timestamp", "Timedelta"},
    "contr": {"treatment", "sum", "helmert", "diff", "poly", "SAS", "custom"},
}
_COLUMN_MEMBERS = {
    "isin", "between", "clip", "abs", "round", "astype", "fillna", "isna", "notna",
    "mean", "std", "median", "min", "max",
    "str", "lower", "upper", "strip", "startswith", "endswith",
    "dt", "year", "quarter", "month", "day", "dayofweek", "weekday", "hour", "minute", "total_seconds",
}  # fmt: skip
_BUILT_IN = {"abs", "float", "int", "str", "bool"}


def check_is_safe(tree: ast.expr, text: str, values: set[str]) -> None:
    """Raise unless `tree`, in which the names in `values` hold plain data, can only compute on columns."""

    def refuse(node: ast.AST) -> ValueError:
        return ValueError(
            f"{ast.unparse(node)!r} in {text!r} is not among the transforms that a saved formula "
            "may use. Compute the term as a column, or with numpy's elementwise functions."
        )

    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if not isinstance(node, _SYNTAX):
            raise refuse(node)
        if isinstance(node, ast.Name):
            is_function = node.id in FUNCTIONS or node.id in _BUILT_IN
            if node.id in _MODULE_MEMBERS or (not is_function and node.id not in values):
                raise refuse(node)
        elif isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else None
            if node.attr not in _MODULE_MEMBERS.get(owner or "", _COLUMN_MEMBERS):
                raise refuse(node)
            if owner not in _MODULE_MEMBERS:
                pending.append(node.value)
        else:
            pending += reversed(list(ast.iter_child_nodes(node)))
