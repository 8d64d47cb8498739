"""Keeps an agent's credentials from the code that it measures, as far as one process can."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable

from perfwatch.measure.builds.interpreter import PYTHON_VARIABLE

_PR_SET_DUMPABLE = 4
_LIKELY_SECRET = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|KEY|APIKEY|CREDENTIALS?|AUTH|ASKPASS)(_|$)|^(GIT_CONFIG|ACTIONS)_",
    re.I,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*:[^/\s]*@")


def seal_process() -> None:
    """Closes its variables and memory under /proc to every user but root."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def job_variables(secrets: Iterable[str], is_pull_request: bool) -> dict[str, str]:
    """A branch's build may need a model hub's token. A pull request's gets nothing that looks like one."""
    known = list(secrets)
    return {
        name: value
        for name, value in os.environ.items()
        if (name == PYTHON_VARIABLE or not name.upper().startswith("PERFWATCH_"))
        and not any(secret in value for secret in known)
        and not (is_pull_request and (_LIKELY_SECRET.search(name) or _URL_WITH_PASSWORD.search(value)))
    }
