"""Numbers as people write them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streammetrics.runtime.aliases import Array
from streammetrics.tables.parse.cells import AmbiguousCellError, as_text, is_number, where

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Thousands separators that cannot be taken for a decimal mark.
_PLAINLY_GROUPED = [(",", r"\.\d+"), (r"\.", r",\d+"), ("[ '\u00a0\u202f]", r"([.,]\d+)?")]
_ASK = "say which marks decimals with --decimal"


class Numbers:
    """Reads the numbers of one file, which has one decimal mark."""

    def __init__(self, stated_mark: str | None) -> None:
        self._mark, self._stated = stated_mark, stated_mark is not None

    def __call__(self, column: pa.Array, separator: str) -> Array:
        """Return NaN for a cell that is no number."""
        if is_number(column):
            whole = pa.types.is_integer(column.type) and not column.null_count
            kept = whole or column.type in (pa.float32(), pa.float64())
            return np.asarray(column if kept else column.cast(pa.float64(), safe=False))
        if pa.types.is_decimal(column.type):  # Arrow's own cast can miss the nearest float.
            return np.asarray(column.cast(pa.string()).cast(pa.float64()))
        text = as_text(column)
        if self._mark != ",":
            with suppress(pa.ArrowInvalid):  # The usual case, at the speed of one cast.
                values = np.asarray(text.cast(pa.float64()))
                if self._mark is None and np.any(compute.match_substring(text, ".")):
                    self._mark = "."
                return values
        truths = compute.index_in(compute.ascii_lower(text), pa.array(["false", "true"]))
        if 2 * truths.null_count < len(text):  # Hard predictions, and no stray word among scores.
            text = compute.coalesce(truths.cast(pa.string()), text)
        text = compute.replace_substring(self._with_points(text, separator), "\N{MINUS SIGN}", "-")
        percent = np.asarray(compute.ends_with(text, "%"))
        if percent.any():
            text = compute.replace_substring_regex(text, r"\s*%$", "e-2")
        return np.asarray(compute.if_else(where(text, _NUMBER), text, "nan").cast(pa.float64()))

    def _with_points(self, text: pa.Array, separator: str) -> pa.Array:
        for grouping, decimals in _PLAINLY_GROUPED:
            grouped = where(text, rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+{decimals}$")
            if grouped.any():
                joined = compute.replace_substring_regex(text, grouping, "")
                text = compute.if_else(grouped, joined, text)
        marked = {mark: where(text, rf"^[^a-zA-Z]*(\d[{mark}]|[{mark}]\d)") for mark in ".,"}
        if self._mark is None and (marked["."] | marked[","]).any():
            first = int((marked["."] | marked[","]).argmax())
            self._mark = "," if marked[","][first] else "."
            could_be_thousands = where(text, r"^[+-]?[1-9]\d{0,2}(,\d{3})+$")
            if self._mark == "," and separator != ";" and could_be_thousands[marked[","]].all():
                raise AmbiguousCellError(first, f"its comma may mark decimals or thousands; {_ASK}")
        other = "," if self._mark == "." else "."
        if marked[other].any():
            if not self._stated:
                advice = f"the file has both '.' and ',' in its numbers; {_ASK}"
                raise AmbiguousCellError(int(marked[other].argmax()), advice)
            grouped = where(text, rf"^[+-]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{self._mark}]\d*)?$")
            text = compute.if_else(
                marked[other] & ~grouped, "", compute.replace_substring(text, other, "")
            )
        return compute.replace_substring(text, ",", ".") if self._mark == "," else text
