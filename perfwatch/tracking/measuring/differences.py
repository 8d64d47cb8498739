"""How two sides differ beside their commits, and where that difference may not have been measured."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from perfwatch.measure.builds.inputs import inputs_of
from perfwatch.measure.builds.sides import Checkout
from perfwatch.measure.builds.variants import Variant
from perfwatch.measure.cases import Case
from perfwatch.measure.config import ProjectConfig
from perfwatch.model.comparison import MOST_DIFFERENCES, ComparisonWithRuns, Difference, Variation
from perfwatch.model.fields import LONGEST_NAME, storable
from perfwatch.model.redacting import Redactor
from perfwatch.model.run import Role
from perfwatch.report.numbers import first_few

NATIVE_SOURCES = [
    *(f"*.{suffix}" for suffix in ("c", "cc", "cpp", "cxx", "cu", "hip", "rs", "pyx", "cmake")),
    *(f"*.{suffix}" for suffix in ("h", "hh", "hpp", "cuh", "inl", "pxd")),
    "CMakeLists.txt",
]


def packages_that_differ(checkouts: Mapping[Role, Checkout]) -> list[Difference]:
    if len(checkouts) < 2:
        return []
    interpreters = checkouts["base"].interpreter, checkouts["head"].interpreter
    base, head = ({**each.packages, "python": each.version} for each in interpreters)
    names = [name for name in base | head if name and base.get(name) != head.get(name)]
    names.sort(key=lambda name: (name not in base or name not in head, _is_minor(name), name))
    return [
        Difference(
            name=storable(name, LONGEST_NAME), base=_stored(base.get(name)), head=_stored(head.get(name))
        )
        for name in names[:MOST_DIFFERENCES]
    ]


def _is_minor(package: str) -> bool:
    """A new torch brings dozens of packages with it, and reports show only the first few."""
    return package not in ("python", "torch", "triton")


def variations(
    variants: Mapping[Role, Variant],
    configs: Mapping[Role, ProjectConfig],
    checkouts: Mapping[Role, Checkout],
    redactor: Redactor,
) -> list[Variation]:
    """Whatever was asked for on either side, with what each side then had."""

    def shown(role: Role, kind: str, name: str | None) -> str | None:
        variant, config = variants[role], configs[role]
        if name is not None:
            value = _variable(name, variant, config)
            return value and redactor.value(name, value)
        if kind == "args":
            return redactor.words(variant.arguments) or None
        if kind == "python":
            checkout = checkouts.get(role)
            return config.python or (checkout.interpreter.path if checkout else None)
        command = getattr(config, kind)
        return redactor.command(command) if command else None

    return [
        Variation.model_validate(
            {"kind": kind, "name": name} | {role: _stored(shown(role, kind, name)) for role in variants}
        )
        for kind, name in _asked(variants.values())
    ]


def _asked(variants: Iterable[Variant]) -> list[tuple[str, str | None]]:
    """The kind of each, and a variable's name."""
    asked: list[tuple[str, str | None]] = []
    for variant in variants:
        asked += [(kind, None) for kind in sorted(variant.settings.model_fields_set)]
        asked += [("env", name) for name in variant.env]
        asked += [("args", None)] if variant.arguments else []
    return list(dict.fromkeys(asked))


def _variable(name: str, variant: Variant, config: ProjectConfig) -> str | None:
    inherited = {} if config.wrapper else os.environ
    return {**inherited, **config.env, **variant.env}.get(name)


def _unvaried(base: Checkout, head: Checkout) -> list[str]:
    """As when the shell exports the very value. Not judged by what is stored, where secrets look alike."""

    def had(side: Checkout, kind: str, name: str | None) -> object:
        if name is not None:
            return _variable(name, side.variant, side.config)
        if kind == "python":
            return side.interpreter.path, side.config.wrapper
        return side.variant.arguments if kind == "args" else getattr(side.config, kind)

    asked = _asked([base.variant, head.variant])
    return [name or kind for kind, name in asked if had(base, kind, name) == had(head, kind, name)]


def scrub(measured: ComparisonWithRuns, redactor: Redactor) -> None:
    """A failure's reason may quote a command line, or a variable."""
    comparison = measured.comparison
    comparison.notes = [storable(redactor.scrubbed(note)) for note in comparison.notes]
    for rows in (comparison.results, measured.base.results, measured.head.results):
        for row in rows:
            row.reason = row.reason and storable(redactor.scrubbed(row.reason))


def blind_spots(checkouts: Mapping[Role, Checkout], cases: Sequence[Case]) -> Iterator[str]:
    """Notes on differences that may have had no way to matter, so that "unchanged" is not trusted blindly."""
    if len(checkouts) < 2:
        return
    base, head = checkouts["base"], checkouts["head"]
    if unbuilt := _undeclared_edits(base, head):
        yield f"Changed, but not among build_inputs, so not built: {first_few(unbuilt, 1)}."
    if unvaried := _unvaried(base, head):
        yield f"The same on both sides, so not varied: {', '.join(unvaried)}."
    if _is_prebuilt(base) != _is_prebuilt(head):
        yield "Only one side is prebuilt, so a change may come from the compiler or its options."
    if base.variant.env != head.variant.env and head.config.build:
        yield "The sides' variables reached the benchmarks, and not the build; --head-build varies that."
    if base.variant.arguments != head.variant.arguments and not _may_take_arguments(head, cases):
        yield "No case seems to take the arguments: only commands, servers and bench.arguments() do."
    is_same_code = (base.revision.sha, base.revision.dirty) == (head.revision.sha, head.revision.dirty)
    if (base.variant or head.variant) and not is_same_code:
        yield "The sides differ in their code too, so a change may come from either."


def _is_prebuilt(checkout: Checkout) -> bool:
    return bool(checkout.config.wheel) or checkout.config.is_in_image


def _undeclared_edits(base: Checkout, head: Checkout) -> list[str]:
    if not (base.shared_build and head.shared_build):
        return []
    before, after = (inputs_of(side.revision, NATIVE_SOURCES) for side in (base, head))
    edited = {name for name in before | after if before.get(name) != after.get(name)}
    return sorted(edited.difference(base.shared_build.inputs, head.shared_build.inputs))


def _may_take_arguments(head: Checkout, cases: Sequence[Case]) -> bool:
    suite = (head.tree / (head.suite_folder or ".")).rglob("*.py")
    return any(case.command or case.server for case in cases) or any(
        b"arguments" in file.read_bytes() for file in suite if file.is_file()
    )


def _stored(text: str | None) -> str | None:
    return text and storable(text)
