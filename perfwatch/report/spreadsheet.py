"""CSV files, and users' text in them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping

from perfwatch.report.text import one_line

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads UTF-8 in the machine's own code page


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and in some locales a semicolon starts a cell."""
    return re.sub(r"(^|;)(?=[\s\"]*[-=+@])", r"\1'", one_line(text).plain)


def inert_json(values: Mapping[str, str]) -> str:
    """JSON's own escapes disarm it, so that it reads back unchanged."""
    readable = json.dumps(values, ensure_ascii=False)
    return readable if inert(readable) == readable else json.dumps(values).replace(";", r"\u003b")
