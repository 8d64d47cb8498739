"""Damages a sound input a little, so that most of it still reaches deep into its parser."""

import copy
import json
import math
import re

VALUES = [
    *(None, True, 0, -1, 2**31, 2**63, 10**400, 1e308, -1e308, 5e-324, math.nan, math.inf),
    *("", " ", "x", "1", "\0", "\ud800", "é" * 3000, "9999-12-31T23:59:59-23:00", "0001-01-01"),
    *([], [[]], [1], [None], ["x"], [1e308, 1e308], {}, {"a": {}}, {"": None}),
]
WORDS = [
    *(b"", b"0", b"-1", b"1e999", b"1e308", b"1e-320", b"nan", b"inf", b"9" * 20, b"9" * 5000, b"x" * 5000),
    *(b"\0", b"\xff", b"\xed\xa0\x80", b"\\ud800", "²".encode(), "٣".encode(), "İ".encode(), b"\xef\xbb\xbf"),
    *(bytes([sign]) for sign in b"\n\r\t ,;:.\"'\\=%*?-+/()[]{}<>"),
    *(sign * 3000 for sign in (b"[", b"(", b"<", b" ", b",", b"*", b"1,", b'{"a":')),
    *(b"true", b"null", b"[]", b"{}", b"0001-01-01", b"31/02/2024", b"24:60:61", b"{9999999999}"),
]
_TOKEN = re.compile(rb"[\w.]+|.", re.DOTALL)


def mutated(seed, chance):
    """Of bytes, text, or a value that is written as JSON."""
    if isinstance(seed, dict | list):
        seed = copy.deepcopy([seed])
        for _ in range(chance.randrange(1, 4)):
            _change_a_value(seed, chance)
        seed = "\n".join(map(json.dumps, seed))
        if chance.random() < 0.8:
            return seed.encode()
    data = seed.encode() if isinstance(seed, str) else seed
    for _ in range(chance.randrange(1, 4)):
        data = _change_text(data, chance)
    return data


def _places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places_in(value[key])


def _change_a_value(root, chance):
    if not (places := list(_places_in(root))):
        return
    (holder, key), (other, other_key) = chance.choices(places, k=2)
    match chance.randrange(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        case 2:
            holder[_change_text(key.encode(), chance).decode(errors="replace")] = holder.pop(key)
        case 3 if isinstance(holder[key], str):
            holder[key] = _change_text(holder[key].encode(errors="replace"), chance).decode(errors="replace")
        case _:
            holder[key] = copy.deepcopy(chance.choice(VALUES))


def _change_text(data, chance):
    by_line = chance.random() < 0.2
    pieces = (data.splitlines(keepends=True) if by_line else _TOKEN.findall(data)) or [b""]
    at = chance.randrange(len(pieces))
    match chance.randrange(8):
        case 0:
            del pieces[at]
        case 1:
            pieces[at] = chance.choice(pieces)
        case 2:
            pieces.insert(at, chance.choice(pieces))
        case 3 if chance.random() < 0.3:
            del pieces[at:]
        case 3 | 4:
            pieces.insert(at, chance.choice(WORDS))
        case _:
            pieces[at] = chance.choice(WORDS)
    return b"".join(pieces)
