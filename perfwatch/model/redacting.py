"""Keeps what looks like a secret out of what is stored, which many can read."""

import re
import shlex
from collections.abc import Iterable

HIDDEN = "(hidden)"
SHORTEST_SCRUBBED = 6  # hiding every "1" in an error would make nonsense of it
# Whole words where a setting is alike: HF_TOKEN is a secret, and --max-tokens and pass_config are not.
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|apikey|authoriz"
    r"|(token|(?<![a-z])(key|pass(?!.config)|pwd|auth|cookie|dsn|pat))(?![a-z])",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\d{1,6}|true|false", re.IGNORECASE)  # as of --long-prefill-token-threshold
# A log may hold a word of any length, so each pattern starts only where a word does.
_ASSIGNED_NAME = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[=:]""")
_ASSIGNED_VALUE = re.compile(r""" *\[?["']?((?:Bearer |Basic )?[^\s"',&]+)""")
_FLAG_AND_VALUE = re.compile(r"""(?<![\w-])(--[\w.-]+)["',]* +["']?([^\s"',-][^\s"',]*)""")
_SECRET_VALUE = re.compile(
    r"(?<=://)[^/@\s]+(?=@)"  # the user and password in an address
    r"|(?<![\w-])(?:hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|eyJ)[\w.-]{12,}"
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
            shown.append(self.value("" if is_flag else flag, word))
            if is_flag:  # it may take several values, unless it has its own
                flag = "" if "=" in word else word
            elif flag == "--setenv":  # bubblewrap's, which a name and its value follow
                flag = word
        return shlex.join(shown)

    def command(self, command: str) -> str:
        """One for a shell, whose operators must stay as they are."""
        known = set(self._secrets)
        for simple in re.split(r"[;&|<>\n]\s", command):
            self.words(word.strip("\"'") for word in simple.split())
        return _without(self._secrets - known, self.scrubbed(command))

    def log(self, text: str) -> str:
        """A program's last lines, which may repeat its arguments."""
        self.value("", text)
        for flag, value in _FLAG_AND_VALUE.findall(text):
            self.value(flag, value)
        return self.scrubbed(text)

    def scrubbed(self, text: str) -> str:
        return _without((secret for secret in self._secrets if len(secret) >= SHORTEST_SCRUBBED), text)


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
