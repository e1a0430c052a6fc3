"""A versioned file format that holds only data: a zip of one JSON document and NumPy arrays."""

import datetime
import decimal
import json
import os
import uuid
import zipfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .errors import PACKAGE

FORMAT = 1
DOCUMENT = "document.json"


class Savable:
    """An object that a file may hold. The file records its class name and its `_state`.

    Both are part of the format: to rename either, raise `FORMAT` and migrate older documents.
    """

    _classes: ClassVar[dict[str, type["Savable"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.partition(".")[0] == PACKAGE:
            Savable._classes[cls.__name__] = cls

    def _state(self) -> dict[str, Any]:
        """Return plain data, arrays, pandas objects and other savable objects, by name."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `choicemodels_net.load` opens. It appears whole or not at all."""
        path = Path(path)
        encoder = _Encoder()
        document = {"package": PACKAGE, "format": FORMAT, "content": encoder.encode(self)}
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.writestr(DOCUMENT, json.dumps(document))
                    for number, array in enumerate(encoder.arrays):
                        with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                            np.lib.format.write_array(member, array, allow_pickle=False)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Any:
        """Open a file written by `save`; the same as `choicemodels_net.load`."""
        return load(path)


def load(path: str | os.PathLike[str]) -> Any:
    """Open results that were written by their ``save`` method.

    The file holds data only, and opening it runs no code from it.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    results
        The results, with their model and its data.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] > FORMAT:
                raise ValueError(
                    f"{path} has file format {document['format']}, and this version of {PACKAGE} reads "
                    f"formats up to {FORMAT}. Upgrade {PACKAGE} to open it."
                )
            return _Decoder(archive).decode(document["content"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is truncated or damaged, or was not saved by {PACKAGE}.") from error


class _Encoder:
    """Turn objects into JSON. Whatever is not a JSON scalar becomes ``[kind, *parts]``."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, tuple[int, Savable]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, Savable):
            return self._object(value)
        if isinstance(value, list | tuple):
            return ["tuple" if isinstance(value, tuple) else "list", *map(self.encode, value)]
        if isinstance(value, dict):
            return ["dict", *map(self.encode, value.items())]
        if isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            return ["array", len(self.arrays) - 1]
        kind, *parts = _take_apart(value)
        return [kind, *map(self.encode, parts)]

    def _object(self, value: Savable) -> list[Any]:
        if id(value) in self._numbers:
            return ["reference", self._numbers[id(value)][0]]
        name = type(value).__name__
        if Savable._classes.get(name) is not type(value):
            raise ValueError(f"{name} is defined outside {PACKAGE}, so a file cannot hold it.")
        state = self.encode(value._state())
        self._numbers[id(value)] = len(self._numbers), value
        return ["object", name, state]


def _take_apart(value: Any) -> tuple[Any, ...]:
    if isinstance(value, pd.DataFrame):
        return "frame", value.index, value.columns, [column.array for _, column in value.items()]
    if isinstance(value, pd.Series):
        return "series", value.array, value.index, value.name
    if isinstance(value, pd.MultiIndex):
        return "multiindex", [value.get_level_values(level) for level in range(value.nlevels)]
    if isinstance(value, pd.RangeIndex):
        return "range", value.start, value.stop, value.step, value.name
    if isinstance(value, pd.Index):
        return "index", value.array, value.name
    if isinstance(value, pd.Categorical):
        return "categorical", value.codes, value.categories, value.ordered
    if isinstance(value, pd.arrays.DatetimeArray) and value.tz is not None:
        return "zoned", value.tz_convert(None).to_numpy(), str(value.tz)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        plain = np.asarray(value)
        if plain.dtype == value.dtype or type(value) is pd.arrays.NumpyExtensionArray:
            return "same", plain
        name = f"string[{value.dtype.storage}]" if str(value.dtype) == "string" else str(value.dtype)
        return "extension", np.asarray(value, dtype=object), name
    if isinstance(value, np.ndarray):
        return "objects", value.ravel().tolist(), value.shape
    if isinstance(value, datetime.datetime | np.datetime64):
        return "timestamp", pd.Timestamp(value).isoformat()
    if isinstance(value, datetime.date):
        return "date", value.isoformat()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "timedelta", pd.Timedelta(value).value
    if isinstance(value, pd.Period):
        return "period", str(value), value.freqstr
    if isinstance(value, decimal.Decimal):
        return "decimal", str(value)
    if isinstance(value, pd.Interval):
        return "interval", value.left, value.right, value.closed
    if isinstance(value, uuid.UUID):
        return "uuid", value.hex
    if isinstance(value, bytes):
        return "bytes", value.hex()
    raise ValueError(
        f"A file cannot hold {value!r}, of type {type(value).__name__}. Use numbers, text, times or "
        "tuples of them as ids and attributes."
    )


def _typed(values: Any) -> pd.Series:
    """Wrap values without letting pandas infer another dtype."""
    return pd.Series(values, dtype=values.dtype)


def _frame(index: pd.Index, names: pd.Index, columns: list[Any]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_typed, columns))), index=range(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


_PUT_TOGETHER: dict[str, Any] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "same": lambda value: value,
    "frame": _frame,
    "series": lambda values, index, name: _typed(values).set_axis(index).rename(name),
    "multiindex": lambda levels: pd.MultiIndex.from_arrays(levels),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "index": lambda values, name: pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False),
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "zoned": lambda times, zone: pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).array,
    "extension": lambda values, dtype: pd.array(values, dtype=dtype),
    "objects": lambda items, shape: np.fromiter(items, object, len(items)).reshape(shape),
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": pd.Period,
    "decimal": decimal.Decimal,
    "interval": pd.Interval,
    "uuid": uuid.UUID,
    "bytes": bytes.fromhex,
}


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._objects: list[Savable] = []

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, *parts = value
        if kind == "array":
            with self._archive.open(f"{parts[0]}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        if kind == "reference":
            return self._objects[parts[0]]
        if kind == "object":
            self._objects.append(_class_named(parts[0])._from_state(self.decode(parts[1])))
            return self._objects[-1]
        return _PUT_TOGETHER[kind](*map(self.decode, parts))


def _class_named(name: str) -> type[Savable]:
    package = import_module(PACKAGE)
    for public in package.__all__:  # a class registers when its module is first imported
        if name in Savable._classes:
            break
        getattr(package, public)
    return Savable._classes[name]
