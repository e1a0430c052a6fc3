"""Ids and levels that are likely slips of typing, and would silently become one more node or category."""

import re
import unicodedata
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .errors import listing

_PLACEHOLDER = re.compile(r"\s*[-–—?.]+\s*")
_INVISIBLE_AND_QUOTES = str.maketrans("‘’“”", "''\"\"", "\0\u00ad\u200b\u200e\u200f\u2060\ufeff")
_WAYS_TO_KEEP = {
    "raise": "pass similar_ids='keep' to the EventLog or Network",
    "declare": "declare them as they are with .astype('category')",
}


def check_spellings(distinct: Sequence[Hashable] | pd.Index, what: str, similar: str = "declare") -> None:
    """Raise if some of the `distinct` ids or levels look like two spellings of one value.

    `similar` is the user's ``similar_ids=`` or, for values that have no such argument, "declare" or, if
    they are a pandas category, "declared".
    """
    texts = [value for value in distinct if isinstance(value, str)]
    if not texts:
        return
    if len(texts) < len(distinct):
        numbers = [value for value in distinct if isinstance(value, int | float | np.number)]
        if numbers:
            raise ValueError(
                f"{what} are numbers in one place ({listing(numbers[:1])}) and text in another "
                f"({listing(texts[:1])}). Give them one type, with dtype= when reading or with astype()."
            )
    if similar == "keep":
        return
    seen = {text: text for text in texts if text == text.strip()}
    if len(seen) < len(texts):
        for text in texts:
            if (twin := seen.setdefault(text.strip(), text)) != text:
                advice = "Apply .str.strip() first."
                if similar == "raise":
                    advice += (
                        f" For a file, try csv={{'sep': ', '}}. If they differ, {_WAYS_TO_KEEP[similar]}."
                    )
                raise ValueError(f"{what} {twin!r} and {text!r} differ only by surrounding spaces. {advice}")
    check_similar(texts, what, similar)
    if "" in seen:
        raise ValueError(f"{what} include the blank {seen['']!r}. Make blanks missing values, or fill them.")


def check_similar(texts: list[str], what: str, similar: str) -> None:
    """Raise for texts that a reader would take for one, or for no id. Only the user knows whether they are."""
    if similar in ("keep", "declared"):
        return
    if similar == "raise" and (blank := next(filter(_PLACEHOLDER.fullmatch, texts), None)):
        raise ValueError(
            f"{what} include {blank!r}, which looks like a blank. Make it a missing value "
            f"or, if it is a node, {_WAYS_TO_KEEP[similar]}."
        )
    if len(set(map(_as_read, texts))) == len(texts):
        return
    keys = pd.Index(list(map(_as_read, texts)), dtype=object)
    shared = keys[keys.duplicated()].unique()
    twins = [texts[twin] for twin in np.flatnonzero(keys == shared[0])]
    look_alike = len({unicodedata.normalize("NFC", twin) for twin in twins}) < len(twins)
    shown = ", ".join(map(ascii, twins)) if look_alike else listing(twins)
    others = f", and {len(shared) - 1:,} more groups are like this" if len(shared) > 1 else ""
    raise ValueError(
        f"{what} {shown} differ only in letter case, spacing, the encoding of a character or a final "
        f"period{others}. If they are one, spell them alike. If they differ, {_WAYS_TO_KEEP[similar]}."
    )


def _as_read(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE_AND_QUOTES)
    return text.casefold() if text.isalnum() else " ".join(text.casefold().split()).rstrip(".")
