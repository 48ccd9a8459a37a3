"""Give each number of a cell such as `[0.1, 2, 3]` a column of its own."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from fedcore.data.cells import Cells
from fedcore.data.problems import Findings
from fedcore.data.spellings import MISSING
from fedcore.data.typed import MAX_COLUMNS

_BETWEEN = r"\s*[,;]\s*|\s+"
_NUMBER = r"(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|null|none|true|false|\.\.\.)"
_VECTOR = rf"[\[{{]\s*(?:{_NUMBER}(?:(?:{_BETWEEN}){_NUMBER})*)?\s*[\]}}]"


def split_vectors(cells: Cells, findings: Findings) -> list[Cells] | None:
    """Return the columns `NAME_0`, `NAME_1` and so on, if most cells are lists of numbers."""
    opens = pc.or_(pc.starts_with(cells.text, "["), pc.starts_with(cells.text, "{"))
    if not pc.any(opens).as_py():
        return None
    is_vector, blank = cells.match(_VECTOR), cells.among([*MISSING, "[]", "{}"])
    if 2 * np.count_nonzero(is_vector & ~blank) <= np.count_nonzero(~blank):
        return None
    remedy = "Correct it, or list the column under `categorical:` or `ignore:` in site.yaml."
    cells.refuse(~is_vector & ~blank, "not a list of numbers", remedy, findings)
    filled = is_vector & ~blank
    lists = pc.split_pattern_regex(pc.utf8_trim(cells.text, "[]{} \t\r\n"), _BETWEEN)
    lengths = pc.list_value_length(lists).to_numpy()
    width = int(np.bincount(lengths[filled]).argmax())
    if width > MAX_COLUMNS:
        cells.refuse(filled, f"more numbers than the limit of {MAX_COLUMNS:,}", remedy, findings)
        return []
    cells.refuse(
        filled & (lengths != width), f"not {width:,} numbers like the rest", remedy, findings
    )
    lists = pc.if_else(filled & (lengths == width), lists, None)
    return [
        replace(cells, header=f"{cells.header}_{at}", text=pc.list_element(lists, at).fill_null(""))
        for at in range(width)
    ]
