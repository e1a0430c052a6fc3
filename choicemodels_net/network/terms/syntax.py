"""The syntax of R's expressions, read into a tree and written back as R does. Nothing here runs anything."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

_TOKEN = re.compile(
    r"""(?P<skip>\s+|\#[^\n]*)
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.]*|`[^`]*`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<sign>%[^%\s]*%|[<>=!]=|&&|\|\||\|>|\*\*|.)""",
    re.VERBOSE,
)
# How tightly each operator binds, as in R.
_SPECIAL = 8
_BETWEEN = {
    "~": 1,
    **dict.fromkeys(["|", "||"], 2),
    **dict.fromkeys(["&", "&&"], 3),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 5),
    **dict.fromkeys("+-", 6),
    **dict.fromkeys("*/", 7),
    "|>": _SPECIAL,
    ":": 9,
    **dict.fromkeys(["^", "**"], 11),
    "$": 12,
}
_BEFORE = {"~": 1, "!": 4, "-": 10, "+": 10}
_DEEPEST = 60
#: The binary terms of R's ergm that are missing here, with what to do instead. Their arguments may be programs.
UNSUPPORTED = {
    **dict.fromkeys(["Curve", "Parametrise", "Parametrize"], "For a linear map of coefficients, use Sum."),
    **dict.fromkeys(["Exp", "Log", "Prod"], "For a linear combination of statistics, use Sum."),
    **dict.fromkeys(["Project", "Proj1", "Proj2"], "It takes count-valued terms; try b1dsp or gwb1dsp."),
    "Offset": "Write offset(term), and pass offset_coef= to the model.",
}


@dataclass(frozen=True)
class Node:
    """A part of an expression: a constant, a name, or a call or an operator with its `parts`.

    `word` is the constant, the name or the sign, and `keys` has the name of each argument, or "".
    A bracket is ``(``, ``[`` for a Python list, or ``[[`` for an index. A function's parts are its argument and body.
    """

    kind: Literal["number", "text", "name", "call", "operator", "bracket", "function"]
    word: str
    parts: tuple["Node", ...] = ()
    keys: tuple[str, ...] = ()
    source: str = field(default="", compare=False)

    def is_operator(self, sign: str, n_parts: int = 2) -> bool:
        return self.kind == "operator" and self.word == sign and len(self.parts) == n_parts

    @property
    def unwrapped(self) -> "Node":
        """The node without parentheses around it."""
        is_wrapped = self.kind == "bracket" and self.word == "(" and len(self.parts) == 1
        return self.parts[0].unwrapped if is_wrapped else self

    def calls_any(self, names: tuple[str, ...]) -> bool:
        return (self.kind == "call" and self.word in names) or any(
            part.calls_any(names) for part in self.parts
        )

    def substituted(self, name: str, value: "Node") -> "Node":
        if self.kind == "name" and self.word == name:
            return value
        parts = tuple(part.substituted(name, value) for part in self.parts)
        return self if parts == self.parts else replace(self, parts=parts, source="")

    def __str__(self) -> str:
        """Write the expression as it appears in the names of R's parameters, which have no spaces."""
        parts = list(map(str, self.parts))
        if self.kind == "number":
            return self.word if self.word.endswith("L") else _number(float(self.word))
        if self.kind == "text":
            return f'"{self.word.replace(" ", "")}"'
        if self.kind == "operator":
            return self.word.join(parts) if len(parts) == 2 else self.word + parts[0]
        if self.kind == "function":
            return f"function({parts[0]}){parts[1]}"
        if self.word == "[[" and self.kind == "bracket":
            return f"{parts[0]}[{parts[1]}]"
        listed = ",".join(
            f"{key}={part}" if key else part for key, part in zip(self.keys, parts, strict=True)
        )
        if self.kind == "bracket":
            return f"({listed})" if self.word == "(" else f"[{listed}]"
        return f"{self.word}({listed})" if self.kind == "call" else self.word


def _number(value: float) -> str:
    """Write a number in the shorter of its two notations."""
    mantissa, _, exponent = f"{value:.14e}".partition("e")
    scientific, fixed = f"{mantissa.rstrip('0').rstrip('.')}e{exponent}", f"{value:.15g}"
    return scientific if len(scientific) < len(fixed) else fixed


@lru_cache(maxsize=256)
def read_expression(text: str) -> Node:
    """Read one whole expression."""
    return _Reader(text).whole()


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        found = [match for match in _TOKEN.finditer(text) if match.lastgroup != "skip"]
        self._tokens = [(str(match.lastgroup), match[0]) for match in found]
        self._spans = [match.span() for match in found] + [(len(text), len(text))]
        self._at = self._depth = 0

    def _peek(self, ahead: int = 0) -> tuple[str, str]:
        return self._tokens[self._at + ahead] if self._at + ahead < len(self._tokens) else ("end", "")

    def _skip(self, sign: str) -> bool:
        found = self._peek() == ("sign", sign)
        self._at += found
        return found

    def _error(self, expected: str) -> ValueError:
        rest = self._text[self._spans[self._at][0] :]
        return ValueError(
            f"Cannot read the formula {self._text!r}: expected {expected} at "
            f"{repr(rest[:20]) if rest else 'its end'}."
        )

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            raise self._error(repr(sign))

    def whole(self) -> Node:
        node = self._expression()
        if self._peek()[0] != "end":
            raise self._error("'+' and another term")
        return node

    def _since(self, start: int, node: Node) -> Node:
        return replace(node, source=self._text[self._spans[start][0] : self._spans[self._at - 1][1]])

    def _expression(self, looser: int = 0) -> Node:
        """Read on for as long as operators bind more tightly than `looser`."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise self._error("fewer brackets within each other")
        start = self._at
        node = self._since(start, self._operand())
        while self._peek()[0] == "sign":
            sign = self._peek()[1]
            binding = _SPECIAL if len(sign) > 1 and sign[0] == "%" else _BETWEEN.get(sign, 0)
            if sign == "[" and looser < _BETWEEN["$"]:
                self._at += 1
                node = Node("bracket", "[[", (node, self._expression()))
                self._expect("]")
            elif binding > looser:
                self._at += 1
                sign = "^" if sign == "**" else sign
                node = Node("operator", sign, (node, self._expression(binding - (sign == "^"))))
            else:
                break
            node = self._since(start, node)
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        kind, word = self._peek()
        if kind == "end" or (kind == "sign" and word not in (*_BEFORE, "(", "[", "{", "\\")):
            raise self._error("a term or a value")
        self._at += 1
        if kind == "number":
            return Node("number", word)
        if kind == "text":
            return Node("text", word[1:-1])
        if word in _BEFORE:
            return Node("operator", word, (self._expression(_BEFORE[word]),))
        if word in ("(", "[", "{"):
            closing = {"(": ")", "[": "]", "{": "}"}[word]
            return Node("bracket", "[" if word == "[" else "(", *self._arguments(closing))
        if word in ("function", "\\"):
            self._expect("(")
            arguments = self._arguments(")")[0]
            if len(arguments) != 1 or arguments[0].kind != "name":
                raise self._error("a function of one argument to start")
            return Node("function", "", (arguments[0], self._expression()))
        if not self._skip("("):
            return Node("name", word.strip("`"))
        if word in UNSUPPORTED:
            raise ValueError(f"R's term {word} is not supported. {UNSUPPORTED[word]}")
        return Node("call", word, *self._arguments(")"))

    def _arguments(self, closing: str) -> tuple[tuple[Node, ...], tuple[str, ...]]:
        parts: list[Node] = []
        keys: list[str] = []
        while not self._skip(closing):
            key = ""
            if self._peek()[0] in ("name", "text") and self._peek(1) == ("sign", "="):
                key = self._peek()[1].strip("`'\"")
                if key in keys:
                    raise self._error("each argument once")
                self._at += 2
            keys.append(key)
            parts.append(self._expression())
            if not self._skip(","):
                self._expect(closing)
                break
        return tuple(parts), tuple(keys)
