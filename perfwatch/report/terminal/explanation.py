"""An explanation as terminal text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfwatch.model.explanation import CaseExplanation, Explanation, Roofline
from perfwatch.report import explanation as words
from perfwatch.report.terminal.comparison import heading_lines
from perfwatch.report.text import one_line

WIDEST_NAME = 56


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    yield from heading_lines(explanation.base, explanation.head, explanation.testbed, explanation.seconds)
    for case in explanation.cases:
        yield Text()
        yield from case_lines(case)
    if explanation.roofline:
        yield Text()
        yield from _roofline_lines(explanation.roofline)
    for note in explanation.notes:
        yield one_line(note, "dim")


def case_lines(case: CaseExplanation) -> Iterator[Text]:
    yield one_line(case.case, "bold")
    if case.seconds:
        yield one_line(f"  {words.timing(case)}")
    if not case.findings:
        yield one_line(f"  {words.conclusion(case)}", "bold yellow" if case.unavailable else "bold")
    for finding in case.findings:
        yield Text()
        yield one_line(f"  {words.headline(finding)}", "bold red" if finding is case.findings[0] else "bold")
        for line in finding.evidence:
            yield one_line(f"    - {line}")
        for line in words.advice(finding):
            yield one_line(f"    {line}")
    unit = words.time_unit(case)[1]
    for (first, *columns), lines in (
        (words.PART_COLUMNS, words.part_lines(case)),
        (words.RANGE_COLUMNS, words.range_lines(case)),
    ):
        yield from _table((f"{first}, in {unit}", *columns), lines)
    for kernel in case.kernels:
        yield from _table((kernel.name, "Base", "Head"), list(words.kernel_lines(kernel)))
    if case.notes or case.commands:
        yield Text()
    for note in case.notes:
        yield one_line(f"  {note}", "dim")
    if case.commands:
        yield Text("  To go deeper:")
    for command in case.commands:
        yield one_line(f"    {command}")


def _roofline_lines(roofline: Roofline) -> Iterator[Text]:
    yield Text("Roofline", style="bold")
    for ceiling in words.ceilings(roofline):
        yield one_line(f"  {ceiling}")
    lines = list(words.roofline_lines(roofline))
    yield from _table(words.ROOFLINE_COLUMNS, lines, widest=None)
    for line in lines:
        if line.stands_out:
            yield one_line(f"  {line.cells[0]} is {words.ABOVE_THE_ROOF}.", "bold yellow")


def _table(
    header: Sequence[str], lines: Sequence[words.Line], widest: int | None = WIDEST_NAME
) -> Iterator[Text]:
    """Names to the left, and figures to the right. What stands out has a star, which outlives colour."""
    if not lines:
        return
    rows = [[one_line(cell) for cell in cells] for cells in (header, *(line.cells for line in lines))]
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    yield Text()
    for (name, *figures), stands_out in zip(rows, (None, *(line.stands_out for line in lines)), strict=True):
        name.truncate(min(widths[0], widest or widths[0]), overflow="ellipsis", pad=True)
        for figure, width in zip(figures, widths[1:], strict=True):
            figure.align("right", width)
        row = Text("* " if stands_out else "  ") + Text("  ").join([name, *figures])
        row.rstrip()
        row.stylize({None: "dim", True: "bold", False: ""}[stands_out])
        yield Text("  ") + row
