"""Between a kernel's name as torch.profiler writes it and its mangled name.

Nsight demangles in a spelling of its own, such as `(int)4` for `4`. So it is only asked about mangled names.
"""

import ctypes
import re
from collections.abc import Iterable

from perfwatch.model.fields import storable

MOST_WORDS = 6  # of a name, which may have a hundred
LONGEST_WORD = 150

_WORD = re.compile(r"(?<![\w$])(?!\d)[\w$]++(?!…)")  # not one that was cut short
# A mangled name has a short code for each of these, and every other word in full, after its length.
_CODED = re.compile(
    r"void|bool|w?char(\d+_t|_t)?|short|int|long|(un)?signed|half|float|double|bfloat16_t|_Float\w+|_Complex"
    r"|__(bf16|float128|int128|vector)|const|volatile|restrict|noexcept|auto|decltype|nullptr|true|false|this"
    r"|operator|lambda|parm|default|arg|anonymous|namespace|unnamed|type|sizeof|alignof|\w+_cast|abi|clone"
    r"|std|allocator|char_traits|(basic_)?(string|istream|ostream|iostream)"
)


def mangled_pattern(names: Iterable[str]) -> str:
    """A regular expression for these kernels' mangled names. Near relatives of a template match too."""
    return f"^({'|'.join(dict.fromkeys(map(_pattern_of, names)))})"


def is_same_kernel(mangled: str, name: str) -> bool:
    return name in (storable(mangled), storable(demangled(mangled)))


def demangled(mangled: str) -> str:
    """By the library function that torch.profiler uses. A name that it cannot read stays as it is."""
    if not mangled.startswith("_Z"):  # or a kernel named f would become "float"
        return mangled
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return mangled
    demangle = library["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    text = demangle(mangled.encode(errors="replace"), None, None, ctypes.byref(ctypes.c_int()))
    if not text:
        return mangled
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        library.free(ctypes.c_void_p(text))


def _pattern_of(name: str) -> str:
    if "(" not in name and "<" not in name:  # Triton's and most of cuBLAS's are not mangled
        return _escaped(name[:LONGEST_WORD]) + ("$" if len(name) <= LONGEST_WORD else "")
    words = [word for word in dict.fromkeys(_WORD.findall(name)) if not _CODED.fullmatch(word)]
    longest = sorted(words, key=len, reverse=True)[:MOST_WORDS]
    # In any order, since a template's return type is mangled last and written first.
    return "_Z" + "".join(f"(?=.*{len(word.encode())}{_escaped(word[:LONGEST_WORD])})" for word in longest)


def _escaped(text: str) -> str:
    """Without a colon, which ends the expression in ncu's --kernel-id, and in ASCII, as ncu matches bytes."""
    encoded = text.encode(errors="replace")
    return re.sub(rb"\W", lambda found: rb"\x%02x" % ord(found[0]), encoded).decode()
