"""What makes two runs the same. Digests are stored, so this cannot change."""

import hashlib
from typing import Any

from perfwatch.model.fields import case_key
from perfwatch.model.run import Run
from perfwatch.store.interning import digest_of
from perfwatch.store.packing import pack
from perfwatch.store.thinning import loses_something, medians_of

_NOT_DUMPED: Any = {"id": True, "results": {"__all__": {"trials"}}}


def content_digest(run: Run) -> bytes:
    """Leaves defaults out, so that a field added to the format changes no stored run's identity."""
    content = run.model_dump(mode="json", exclude=_NOT_DUMPED, exclude_defaults=True)
    for each, result in zip(content["results"], run.results, strict=True):
        each["trials"] = hashlib.sha256(pack(result.trials)).hexdigest()  # decimals take ten times as long
    content["results"].sort(
        key=lambda each: (case_key(each["benchmark"], each.get("params", {})), each["metric"])
    )
    if run.is_imported:  # the same file is the same run, whatever a repository knew of its commit
        content |= {"commit": run.commit.sha, "default_branch": None}
    return digest_of(content)


def thinned_digest(run: Run) -> bytes:
    """Of the run as retention would leave it."""
    reduced = [
        each.model_copy(
            update={
                "trials": [[median] for median in medians_of(each.trials)],
                "telemetry": [],
                "thinned": True,
            }
        )
        if loses_something(each.trials, bool(each.telemetry))
        else each
        for each in run.results
    ]
    return content_digest(run.model_copy(update={"results": reduced}))
