"""The demo's scratch repository: the bundled suite, and real edits to its reference code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfwatch.bundled import bundled
from perfwatch.measure.repository import Revision
from perfwatch.model.run import Commit
from perfwatch.tracking.first_steps import scratch

PROJECT = "perfwatch-demo"
FIRST_SUBJECT = "Add the kernels, the decoder and their benchmarks"


@dataclass(frozen=True)
class Edit:
    module: str  # in suites/reference
    before: str
    after: str

    def applied_to(self, files: Mapping[str, str]) -> dict[str, str]:
        name = f"suites/reference/{self.module}.py"
        assert self.before in files[name], f"{name} no longer holds {self.before!r}"
        return {**files, name: files[name].replace(self.before, self.after)}


@dataclass(frozen=True)
class Change:
    subject: str
    edits: Sequence[Edit]


def _small(subject: str, module: str, before: str, after: str) -> Change:
    return Change(subject, [Edit(module, before, after)])


SHARE_THE_CACHE = Edit(
    "sdpa",
    "    group = query.shape[1] // keys.shape[1]\n"
    "    keys, values = (cache.repeat_interleave(group, dim=1) for cache in (keys, values))\n"
    "    grouped = query.unsqueeze(2)\n",
    "    grouped = query.unflatten(1, (keys.shape[1], -1))\n",
)
HARMLESS = Change(
    "Rename a constant, and reword a docstring",
    [Edit("fused/rows", "ELEMENTS_PER_WARP", "WARP_ELEMENTS"), Edit("plain", "Each operation", "Every step")],
)
SPEED_UP = Change("Let query heads share their keys and values", [SHARE_THE_CACHE])
SLOWDOWN = Change(
    "Protect the weights by copying them",
    [
        # Transposed, since a plain copy within a CPU's cache costs too little to stand out from its noise.
        Edit("plain", "F.linear(x, weight)", "x @ weight.T.contiguous()"),
        Edit("fused/gemm", "*(x, x_scales, weight,", "*(x, x_scales, weight.clone(),"),
    ],
)
# Oldest first. From the speed-up on, only the slowdown changes what decoding does.
CHANGES = (
    HARMLESS,
    SPEED_UP,
    _small("Rename the limit on Triton's rows", "decoder", "MOST_TRITON_ROWS", "TRITON_ROW_LIMIT"),
    _small(
        "Round pages up by adding",
        "cache",
        "-(-tokens // PAGE_TOKENS)",
        "(tokens + PAGE_TOKENS - 1) // PAGE_TOKENS",
    ),
    _small("Call the outbox a token stream", "batching", "_Outbox", "_TokenStream"),
    _small("Name a graph's input as torch does", "graphs", "fixed_argument", "static_input"),
    _small(
        "Join RoPE's tables with hstack",
        "model",
        "cat([angles.cos(), angles.sin()], -1)",
        "hstack([angles.cos(), angles.sin()])",
    ),
    SLOWDOWN,
    _small("Say what a full cache lacks", "cache", "has no room for", "has no slot or too few pages for"),
    _small("Name argmax's dimension", "plain", "logits.argmax(-1)", "logits.argmax(dim=-1)"),
    _small("Rename the time of the next admission", "batching", "_when_due", "_next_admission"),
    _small("Call a prompt's step its bucket", "decoder", "PROMPT_STEP", "PROMPT_BUCKET"),
    _small("Say whose pages the cache holds", "cache", "self._held", "self._pages_of_slot"),
)


def reference_files() -> dict[str, str]:
    suites = bundled("suites")
    files = sorted(suites.glob("*/**/*.py"))
    return {f"suites/{file.relative_to(suites)}": file.read_text() for file in files}


def build_repository(folder: Path, earlier: Sequence[Commit] = ()) -> list[Revision]:
    """The first commit, then one for each of CHANGES.

    Those that an `earlier` demo made keep their ids, so that measuring them again adds to their history.
    """
    known = {commit.subject: commit for commit in earlier}
    undone = Edit(SHARE_THE_CACHE.module, SHARE_THE_CACHE.after, SHARE_THE_CACHE.before)
    files = undone.applied_to(reference_files()) | {"perfwatch.toml": f'project = "{PROJECT}"\n'}
    repository = scratch.create_repository(folder)
    revisions = []
    for change in (Change(FIRST_SUBJECT, []), *CHANGES):
        for edit in change.edits:
            files = edit.applied_to(files)
        revisions.append(scratch.commit(repository, change.subject, files, known.get(change.subject)))
    return revisions
