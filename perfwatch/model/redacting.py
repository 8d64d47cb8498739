"""Keeps what looks like a secret out of what is stored, which many can read."""

import re
import shlex
from collections.abc import Iterable
from itertools import groupby

HIDDEN = "(hidden)"
SHORTEST_SCRUBBED = 6  # hiding every "1" in an error would make nonsense of it
TOKEN_PREFIX = "pw_"  # of perfwatch's own, so that secret scanners know one
# Those that the service handles: its own, GitHub's, Slack's and JWTs.
KNOWN_TOKEN = rf"(?:{TOKEN_PREFIX}[\w-]{{40}}|gh[pousr]_\w{{20}}|github_pat_|xox[a-z]-|eyJ[\w-]{{10}})[\w.-]*"
# Whole words where a setting is alike: HF_TOKEN is a secret, and --max-tokens and pass_config are not.
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|apikey|authoriz"
    r"|(token|(?-i:Key)|(?<![a-z])(key|pass(?!.config)|pwd|auth|cookie|dsn|pat))(?![a-z])",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\d{1,6}|true|false", re.IGNORECASE)  # as of --long-prefill-token-threshold
# A log may hold a word of any length, so each pattern starts only where a word does.
_ASSIGNED_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[=:]""")
_ASSIGNED_VALUE = re.compile(r""" *\[?["']?((?:Bearer |Basic |[Tt]oken )?[^\s"',&]+)""")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_SHELL_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s;&|<>"'])+|[;&|<>\n]""")
_OPERATORS, _QUOTES = frozenset(";&|<>\n"), "\"'"
_FLAG_AND_VALUE = re.compile(r"""(?<![\w-])(--[\w.-]+)["',]* +["']?([^\s"',-][^\s"',]*)""")
_SECRET_VALUE = re.compile(
    r"(?<=://)[^/@\s]+(?=@)"  # the user and password in an address
    rf"|{KNOWN_TOKEN}|(?<![\w-])(?:hf_|sk-|glpat-|AKIA)[\w.-]{{12,}}"
    r"|(?<![a-zA-Z\d])(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{32,}"
)


class Redactor:
    """Remembers what it has hidden, since a benchmark's error may repeat it."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def value(self, name: str, value: str) -> str:
        if value and _is_secret(name, value):
            self._secrets.add(value)
            return HIDDEN
        found = {*_SECRET_VALUE.findall(value), *_assigned_secrets(value)}
        self._secrets |= found
        return _without(found, value)

    def words(self, words: Iterable[str]) -> str:
        """As a shell would take them."""
        shown, flag = [], ""
        for word in words:
            is_flag = word.startswith("-")
            shown.append(self._word("" if is_flag else flag, word))
            if is_flag:  # it may take several values, unless it has its own
                flag = "" if "=" in word else word
            elif flag == "--setenv":  # bubblewrap's, which a name and its value follow
                flag = word
        return shlex.join(shown)

    def command(self, command: str) -> str:
        """One for a shell, whose operators must stay as they are."""
        own = Redactor()  # what the command itself holds is hidden however short it is
        own._read_command(command)
        self._secrets |= own._secrets
        return self.scrubbed(_without(own._secrets, command))

    def log(self, text: str) -> str:
        """A program's last lines, which may repeat its arguments."""
        self.value("", text)
        for flag, value in _FLAG_AND_VALUE.findall(text):
            self.value(flag, value)
        return self.scrubbed(text)

    def scrubbed(self, text: str) -> str:
        return _without((secret for secret in self._secrets if len(secret) >= SHORTEST_SCRUBBED), text)

    def _word(self, flag: str, word: str) -> str:
        assigned = _ASSIGNMENT.fullmatch(word)
        if assigned and _is_secret(assigned[1], assigned[2]) and not _is_secret(flag, word):
            return f"{assigned[1]}={self.value(assigned[1], assigned[2].strip(_QUOTES))}"
        return self.value(flag, word)

    def _read_command(self, command: str) -> None:
        for is_operator, written in groupby(_SHELL_WORD.findall(command), _OPERATORS.__contains__):
            words = [] if is_operator else list(written)
            self.words(word.strip(_QUOTES) for word in words)
            for word in words:
                if word[0] == word[-1] in _QUOTES and word[0] not in word[1:-1]:  # as after sh -c
                    self._read_command(word[1:-1])


def _is_secret(name: str, value: str) -> bool:
    """Only a password may be as short as a count or a switch."""
    return bool(_SECRET_NAME.search(name)) and ("pass" in name.lower() or not _SETTING.fullmatch(value))


def _assigned_secrets(text: str) -> Iterable[str]:
    """As in --api-key=x, ?token=x or {"password": "x"}."""
    for name in _ASSIGNED_NAME.finditer(text):
        value = _SECRET_NAME.search(name[1]) and _ASSIGNED_VALUE.match(text, name.end())
        if value and _is_secret(name[1], value[1]):
            yield value[1]


def _without(secrets: Iterable[str], text: str) -> str:
    pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return re.sub(pattern, HIDDEN, text) if pattern else text
