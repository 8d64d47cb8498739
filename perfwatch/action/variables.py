"""The variables that builds and measured code inherit from the step."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from pydantic import SecretStr

from perfwatch.agent.credentials import job_variables, seal_process
from perfwatch.measure.builds.interpreter import PYTHON_VARIABLE

USUAL_PYTHON = "python3"
# The job's credentials, and the files through which a step changes those that follow it.
_RUNNERS_OWN = re.compile(
    r"ACTIONS_.*|GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)|(GH|GITHUB)(_ENTERPRISE)?_TOKEN"
)


@contextmanager
def without_credentials(secrets: Iterable[SecretStr | None], python: str | None) -> Iterator[None]:
    """Takes them out of this process's own variables, so that no way of starting another passes them on.

    Other secrets stay, even for a pull request: the workflow's author chose to give them to this step.
    """
    seal_process()
    before = dict(os.environ)
    known = [value for secret in secrets if secret and (value := secret.get_secret_value().strip())]
    kept = job_variables(known, is_pull_request=False)
    # perfwatch's own environment has none of the project's packages, and must not receive them.
    kept[PYTHON_VARIABLE] = python or kept.get(PYTHON_VARIABLE) or USUAL_PYTHON
    _replace({name: value for name, value in kept.items() if not _RUNNERS_OWN.fullmatch(name)})
    try:
        yield
    finally:
        _replace(before)


def _replace(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
