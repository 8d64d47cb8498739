"""Users' text made safe to print. It goes in as Text, never as markup."""

import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import set_cell_size
from rich.text import Text

# Controls other than the newline; what reorders or breaks a line; and bytes of a file name that is not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    """Escape sequences in a name or an error must not reach the terminal."""
    return Text(_UNSAFE.sub(" ", text), style=style)


def one_line(text: str, style: str = "") -> Text:
    """A name must not start a line of its own, which could pass for a verdict."""
    return plain(text.replace("\n", " "), style)


def padded(name: str, width: int) -> str:
    return set_cell_size(one_line(name).plain, width)


def widest(names: Iterable[str]) -> int:
    return max((one_line(name).cell_len for name in names), default=0)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[Text]:
    table = [header, *rows]
    widths = [widest(column) for column in zip(*table, strict=True)]
    for row in table:
        cells = [padded(cell, width) for cell, width in zip(row, widths, strict=True)]
        yield plain("  ".join(cells).rstrip(), "dim" if row is header else "")
