"""Telling orders from the other rows of a table: footers, and further items of one order.

Both tests are narrow. A damaged order must be refused, and never be taken for either.
"""

import re
from collections.abc import Sequence

from app.schemas.fields import CURRENCIES, is_order_id
from app.tools.transfer.columns import DEADLINES, LIKE_A_STATUS
from app.tools.transfer.layout import Layout

_TIMES = (*DEADLINES, "created_at")
_TOTAL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|suma|summa|gesamt|gesamtsumme|razem|toplam"
    r"|итого|合计|总计|合計|總計|합계)(:| .*)?",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")

Cells = Sequence[str | None]


def is_footer(layout: Layout, cells: Cells) -> bool:
    """Whether the row is a total, or a line of text."""
    row = {field: cell for field, cell in zip(layout.fields, cells, strict=False) if cell}
    filled = [cell for cell in cells if cell]
    id_ = row.get("id", "")
    if filled and filled[0][0] == "#" and not is_order_id(filled[0][1:]) and "amount" not in row:
        return True  # a comment, as in Alipay's bills
    if not filled or (_DIGIT.search(id_) and " " not in id_ and id_[0] != "("):
        return False
    has_currency = row.get("currency", "").upper() in CURRENCIES
    is_prose = " " in filled[0] and any(map(str.isalpha, filled[0])) and cells[0] is not None
    if is_prose and not has_currency and len(cells) < len(layout.fields) and len(filled) <= 3:
        return True
    if any(_DIGIT.search(row.get(field, "")) for field in _TIMES):
        return False
    if _TOTAL.fullmatch(id_ or filled[0]):
        return True
    if has_currency:
        return False
    if "amount" not in row:
        return len(filled) == 1 and cells[0] is not None
    # A sum with no label, in a file whose orders have more than an id and an amount.
    has_more = any(field in layout.fields for field in ("currency", *_TIMES))
    return has_more and not id_ and not any(map(str.isalpha, "".join(filled)))


def is_further_item(layout: Layout, cells: Cells, above: Cells) -> bool:
    """Whether the row says nothing new of the order above, and only differs in ignored columns."""
    columns = enumerate(zip(layout.fields, cells, above, strict=False))
    changed = {at: field for at, (field, cell, earlier) in columns if cell not in (None, earlier)}
    if None not in changed.values() or not {*changed.values()} <= {None, "description"}:
        return False
    if any(at in layout.wanted or LIKE_A_STATUS.search(layout.names[at]) for at in changed):
        return False  # such as a second try to pay, with a status of its own
    row = dict(zip(layout.fields, cells, strict=False))
    return row.get("id") is not None or row.get("amount") is None
