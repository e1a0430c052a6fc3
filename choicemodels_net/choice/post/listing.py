"""Joining the batches of a choice table."""

import numpy as np
import pandas as pd


def in_order_of_choices(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join tables and sort them by ``_position``. Fresh memory is the cost, so numbers go straight to their place."""
    order = np.argsort(np.concatenate([frame["_position"] for frame in frames]), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    places_by_frame = np.split(places, np.cumsum([len(frame) for frame in frames]))

    def joined(name: str) -> np.ndarray | pd.Series:
        dtypes = {frame[name].dtype if name in frame else None for frame in frames}
        dtype = dtypes.pop()
        if dtypes or not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
            parts = [frame[[name] if name in frame else []] for frame in frames]
            return pd.concat(parts, ignore_index=True)[name].take(order).reset_index(drop=True)
        values = np.empty(len(order), dtype)
        for frame, own in zip(frames, places_by_frame, strict=False):
            values[own] = frame[name]
        return values

    names = dict.fromkeys(name for frame in frames for name in frame)
    return pd.DataFrame({name: joined(name) for name in names}, copy=False)
