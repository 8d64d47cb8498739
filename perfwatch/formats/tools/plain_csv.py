"""A table of commit, benchmark, value and unit, as a spreadsheet, a script or `perfwatch export` saves it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar

from perfwatch.errors import InvalidError
from perfwatch.formats.cells import Numbers, bad_cell, is_blank, is_number
from perfwatch.formats.dates import Dates
from perfwatch.formats.draft import Case, Draft, Format, Metric
from perfwatch.formats.headings import Heading, cannot_be_zero, known_unit, metric_in
from perfwatch.formats.plain_columns import (
    Layout,
    ValueColumn,
    is_plain_header,
    is_spread_or_setting,
    is_unit_of,
    layout_of,
)
from perfwatch.formats.plain_outcomes import STATUSES, TRUTHS, mishap_in, names_no_trial
from perfwatch.formats.plain_params import listed_params, parameter_value
from perfwatch.formats.source import Source
from perfwatch.formats.table import AGGREGATE, TOTAL, Row, Table, find_tables
from perfwatch.model.fields import LONGEST_NAME, CaseKey, case_key, shortened, storable
from perfwatch.model.run import Status
from perfwatch.model.units import Better

_Meaning = TypeVar("_Meaning")
_Series = tuple[int, CaseKey, str]  # a draft's id, a case and a metric

_DIRECTIONS: dict[str, Better | None] = {
    **dict.fromkeys(("lower", "smaller", "less", "lower is better"), "lower"),
    **dict.fromkeys(("higher", "bigger", "more", "higher is better"), "higher"),
    "none": None,
}
_FORMULA_GUARD = re.compile(r"(^|;)'(?=[\s\"]*[-=+@])")
# A spreadsheet takes 12345e67 or 0123456 for a number, and then rounds it or drops its zero.
_HASH_AS_NUMBER = re.compile(
    r"\d([.,]\d+)?e[-+]\d+|\d[.,]\d+e\d+|\d{1,6}|\d{5,}[.,]0+|[1-9]\d{14}0{5,}", re.IGNORECASE
)
_NUMBER_AND_UNIT = re.compile(r"(.*\d) ?([^\W\d][\w/ ]{0,30}|%)")
# 4090 is a name.
_DEVICE_INDEXES = re.compile(r"cuda|gpu|(?:(?:cuda|gpu)[: ]?)?\d\d?(?:[,; ]+\d\d?)*", re.IGNORECASE)
_GPU_COUNT = re.compile(r"(\d{1,6})(?:[.,]0)?", re.ASCII)


class _Reader:
    def __init__(self, source: Source, table: Table) -> None:
        table.refuse_many_columns()
        self._left_out, self._notes = source.left_out, source.notes
        self._refuse_beyond = source.refuse_beyond
        self._table, self._fallback_unit = table, source.fallback_unit
        self._layout = _layout(table, bool(source.fallback_unit))
        self._refuse_repeated_headings()
        values = table.cells([value.column for value in self._layout.values])
        self._numbers = Numbers((_without_unit(cell)[0] for cell in values), table.separator)
        self._dates = Dates(self._cell(row, "date") for row in table.rows())
        self._drafts: dict[tuple[object, ...], Draft] = {}
        self._counts: dict[str, int | None] = {}
        self._versions: dict[_Series, dict[str | None, int]] = {}
        self._columns: dict[_Series, int] = {}
        self._first_rows: dict[_Series, tuple[int, list[str]]] = {}
        self._first_of_cases: dict[CaseKey, Row] = {}
        self._first_lines: dict[tuple[str, object, bool], int] = {}
        self._measured: dict[CaseKey, dict[str, Metric]] = {}
        self._ended: list[tuple[Draft, Case, Metric, Status, str]] = []

    def drafts(self) -> list[Draft]:
        for written in self._table.rows(self._left_out):
            row = written._replace(cells=[_unguarded(cell) for cell in written.cells])
            if self._is_total(row):
                self._left_out["rows of totals"] += 1
                continue
            if self._is_no_measurement(row):
                self._left_out[
                    f"rows of the spread or setting {storable(self._cell(row, 'metric'), 60)!r}"
                ] += 1
                continue
            if any(names_no_trial(row.cells[column]) for column in self._layout.trial_numbers):
                self._left_out["rows of warm-ups and statistics"] += 1
                continue
            for value in self._layout.values:
                self._add(row, value)
            self._refuse_beyond(len(self._columns) + len(self._ended))
        # A failure's row often has no unit, so its metric is known only from the case's other rows.
        for draft, case, metric, status, reason in self._ended:
            key = case_key(case.benchmark or "", case.params)
            known = self._measured.get(key, {})
            is_nameless = metric == metric_in(None)[0]
            same = known.get(metric.name) or (next(iter(known.values()), metric) if is_nameless else metric)
            if (id(draft), key, same.name) in self._columns:
                self._left_out[f"{status} rows beside measured ones"] += 1
            draft.end(case, metric._replace(name=same.name, unit=same.unit), status, reason)
        for column in self._layout.harmless + self._layout.unknown:
            self._left_out[f"columns headed {storable(self._table.headings[column].written, 60)!r}"] += 1
        drafts = list(self._drafts.values())
        times = [draft.commit_time for draft in drafts if draft.commit_time]
        # Commits of one day are ordered by arrival, and a sheet may have its newest on top.
        is_newest_first = len(set(times)) > 1 and times == sorted(times, reverse=True)
        return drafts[::-1] if is_newest_first else drafts

    def _add(self, row: Row, column: ValueColumn) -> None:
        cell, own_unit = _without_unit(row.cells[column.column])
        status, reason = self._outcome(row, cell)
        value = self._numbers.read(cell, row.line) if status == "ok" else None
        if value is None and status == "ok":
            self._left_out["empty values"] += 1
            return
        draft, case = self._draft(row), Case(self._in_all_or_none(row, "benchmark"), self._params(row))
        unit = self._unit(row, column, own_unit)
        if len(self._layout.values) > 1 and not (own_unit or column.unit):
            self._refuse_others_unit(column, unit or self._fallback_unit)
        metric, factor = self._metric(row, column, unit or self._fallback_unit)
        only_describes = self._layout.is_export and not metric.gating
        if value == 0 and cannot_be_zero(metric) and not only_describes:
            self._ended.append((draft, case, metric, "failed", "the value is zero"))
        elif value is None:
            self._ended.append((draft, case, metric, status, reason))
        else:
            self._refuse_gap(row, f"unit for {self._table.headings[column.column].written}", bool(unit))
            key = case_key(case.benchmark or "", case.params)
            series, version = (id(draft), key, metric.name), self._version(row)
            self._refuse_second_column(series, column)
            self._refuse_pooling(row, series)
            self._note_changing_columns(row, key)
            if self._layout.is_export:  # a commit that was measured in two ways has a run for each
                versions = self._versions.setdefault(series, {})
                draft = self._draft(row, versions.setdefault(version, len(versions)))
            self._measured.setdefault(key, {})[metric.name] = metric
            try:
                draft.add(case, metric, [value * factor], version)
            except InvalidError as error:
                raise InvalidError(f"line {row.line}: {error}") from None

    def _outcome(self, row: Row, value: str) -> tuple[Status, str]:
        """With the reason, if it is not ok."""
        status, reason = self._word(row, "status", STATUSES, None) or "ok", self._cell(row, "reason")
        if STATUSES.get(value.lower(), "ok") != "ok":
            return STATUSES[value.lower()], reason or self._cell(row, "status") or value
        for column in self._layout.outcomes if status == "ok" else ():
            heading, cell = self._table.headings[column], row.cells[column]
            if mishap := mishap_in(heading, cell):
                return mishap, reason or f"{heading.written}: {cell}"
        return status, reason or self._cell(row, "status")

    def _cell(self, row: Row, role: str) -> str:
        return row.at(self._layout.roles.get(role))

    def _word(
        self, row: Row, role: str, meanings: Mapping[str, _Meaning], default: _Meaning | None
    ) -> _Meaning | None:
        cell = self._cell(row, role)
        if cell and cell.lower() not in meanings:
            raise bad_cell(row.line, cell, f"is not understood as {role}; write one of {', '.join(meanings)}")
        return meanings.get(cell.lower(), default)

    def _is_total(self, row: Row) -> bool:
        """With a commit beside it, "total" is a benchmark's name. Excel's subtotals follow the commit."""
        if commit := self._cell(row, "commit"):
            return bool(AGGREGATE.fullmatch(commit.rpartition(" ")[2]))
        label = AGGREGATE if "commit" in self._layout.roles else TOTAL
        return bool(label.fullmatch(self._cell(row, "benchmark") or next(filter(None, row.cells))))

    def _is_no_measurement(self, row: Row) -> bool:
        """A row that says whether it gates is meant as one."""
        name = self._cell(row, "metric")
        if not name or self._layout.is_export or self._cell(row, "gating"):
            return False
        first = self._layout.values[0]
        unit = self._cell(row, "unit") or first.unit or _without_unit(row.cells[first.column])[1]
        return is_spread_or_setting(Heading.of(name), unit)

    def _version(self, row: Row) -> str | None:
        """Every imported result has this format as its method, so the version tells of a change in either."""
        version, method = self._cell(row, "version"), self._cell(row, "method")
        if method in ("", FORMAT.name):
            return version or None
        return shortened(f"{method} {version}".rstrip(), LONGEST_NAME)

    def _testbed(self, row: Row) -> tuple[str | None, str | None, int | None]:
        """Its name, its accelerator and how many of those it has."""
        name, accelerator, count = self._cell(row, "testbed"), self._cell(row, "accelerator"), self._gpus(row)
        if _DEVICE_INDEXES.fullmatch(accelerator):
            self._notes[
                "A device's index names no testbed, and is left out; a count belongs under 'gpus'."
            ] = None
            accelerator = ""
        elif is_blank(accelerator):
            accelerator = ""
        if count and count > 1 and not accelerator and name.startswith(prefix := f"{count} × "):
            return None, name.removeprefix(prefix), count
        if name and not self._layout.is_export and self._counts.setdefault(name, count) != count:
            raise bad_cell(row.line, name, "has another number of GPUs above; give each testbed its own name")
        return name or None, accelerator or None, count

    def _gpus(self, row: Row) -> int | None:
        if is_blank(cell := self._cell(row, "gpus")):
            return None
        if not (found := _GPU_COUNT.fullmatch(cell)):
            raise bad_cell(row.line, cell, "is no number of GPUs; write a whole number, or rename the column")
        return int(found[1]) or None

    def _draft(self, row: Row, rerun: int = 0) -> Draft:
        commit = self._in_all_or_none(row, "commit")
        name, accelerator, count = self._testbed(row)
        key = commit, name, accelerator, count, rerun
        if key not in self._drafts:
            if commit and _HASH_AS_NUMBER.fullmatch(commit):
                problem = "is a number, not a commit; format the column as text and enter the hashes again"
                raise bad_cell(row.line, commit, problem)
            self._drafts[key] = Draft(commit, testbed_name=name, accelerator=accelerator, count=count)
        draft = self._drafts[key]
        draft.branch = draft.branch or self._cell(row, "branch") or None
        draft.subject = draft.subject or storable(self._cell(row, "subject")) or None
        if draft.commit_time is None and not is_blank(date := self._cell(row, "date")):
            clock = self._cell(row, "clock")
            is_apart = re.match(r"\d\d?:\d\d", clock) and ":" not in date and not date.isdigit()
            draft.commit_time = self._dates.read(f"{date} {clock}" if is_apart else date, row.line)
        return draft

    def _params(self, row: Row) -> dict[str, str]:
        columns, alike = {}, (self._cell(row, "commit"), self._cell(row, "benchmark"))
        for name, column in self._layout.params.items():
            self._refuse_gap(row, name, bool(cell := row.cells[column]), among=alike)
            if cell:
                columns[name] = parameter_value(name, cell)
        return listed_params(self._cell(row, "params"), row.line) | columns

    def _unit(self, row: Row, column: ValueColumn, own_unit: str | None) -> str | None:
        units = [
            unit for unit in (own_unit, column.unit, self._cell(row, "unit")) if unit and not is_blank(unit)
        ]
        if len({metric_in(unit) for unit in units}) > 1:
            raise bad_cell(
                row.line, row.cells[column.column], f"is in {' and in '.join(units)}; keep one unit"
            )
        return next(iter(units), None)

    def _metric(self, row: Row, column: ValueColumn, unit: str | None) -> tuple[Metric, float]:
        metric, factor = metric_in(unit)
        gating = bool(self._word(row, "gating", TRUTHS, True))
        # An export leaves the direction empty for a metric that only describes and has none.
        is_undirected = not gating and "better" in self._layout.roles
        better = self._word(
            row, "better", _DIRECTIONS, None if is_undirected else column.better or metric.better
        )
        own_name = column.metric if len(self._layout.values) > 1 else None
        named = self._cell(row, "metric") if self._layout.is_export else self._cell(row, "metric").lower()
        name = "_".join(filter(None, (named, own_name))) or column.metric or metric.name
        return Metric(name, metric.unit, better, gating), factor

    def _in_all_or_none(self, row: Row, role: str) -> str | None:
        cell = self._cell(row, role)
        self._refuse_gap(row, role, bool(cell))
        return cell or None

    def _refuse_gap(self, row: Row, what: str, is_filled: bool, among: object = None) -> None:
        """A flag would fill the gap, though merged cells and ditto rows mean the value above."""
        self._first_lines.setdefault((what, among, is_filled), row.line)
        if (what, among, not is_filled) in self._first_lines:
            empty, filled = self._first_lines[what, among, False], self._first_lines[what, among, True]
            raise InvalidError(f"line {empty}: it has no {what}, though line {filled} has; fill it in")

    def _refuse_others_unit(self, column: ValueColumn, unit: str | None) -> None:
        heading = self._table.headings[column.column]
        if unit and not is_unit_of(heading, unit):
            raise bad_cell(
                self._table.line, heading.written, f"cannot be in {unit}; add its unit in brackets"
            )

    def _note_changing_columns(self, row: Row, case: CaseKey) -> None:
        """Between commits such a column may be a build's number, or a size that makes another case."""
        first = self._first_of_cases.setdefault(case, row)
        for column in self._layout.unknown:
            if row.cells[column] != first.cells[column] and column not in self._layout.outcomes:
                name = storable(self._table.headings[column].written, 60)
                advice = f"head it 'param:{name}' if that makes another case"
                self._notes[f"The column {name!r} is left out, but changes within a case; {advice}."] = None

    def _refuse_second_column(self, series: _Series, column: ValueColumn) -> None:
        if (first := self._columns.setdefault(series, column.column)) != column.column:
            earlier, later = (self._table.headings[each].written for each in (first, column.column))
            problem = f"gives the same metric as {storable(earlier, 60)!r}; rename or delete one"
            raise bad_cell(self._table.line, later, problem)

    def _refuse_pooling(self, row: Row, series: _Series) -> None:
        """Rows that differ in an unknown column may be two cases as well as two trials."""
        if not self._layout.unknown:
            return
        cells = [row.cells[column] for column in self._layout.unknown]
        line, first = self._first_rows.setdefault(series, (row.line, cells))
        for column, cell, earlier in zip(self._layout.unknown, cells, first, strict=True):
            if cell != earlier:
                name = storable(self._table.headings[column].written, 60)
                raise bad_cell(
                    row.line,
                    cell,
                    f"under {name!r} sets it apart from line {line}; head that column 'param:{name}' "
                    "if they are different cases, or delete it if they are trials of one",
                )

    def _refuse_repeated_headings(self) -> None:
        headings = self._table.headings
        written = Counter(heading.written.casefold() for heading in headings)
        names = Counter(value.metric for value in self._layout.values)
        for column in self._layout.roles.values():
            if headings[column].key != "time":  # may be both the date and, with a unit, the value
                self._table.column(headings[column].key)
        for value in self._layout.values:
            if names[value.metric] > 1 or written[headings[value.column].written.casefold()] > 1:
                raise bad_cell(
                    self._table.line, headings[value.column].written, "heads two columns; rename one"
                )


def _layout(table: Table, has_fallback_unit: bool) -> Layout:
    """A column headed "time" may hold dates or durations, and its first cell tells which."""
    headings, first = table.headings, next(table.rows(), None)
    column = next((at for at, heading in enumerate(headings) if heading.written.lower() == "time"), None)
    cell = first.at(column) if first else ""
    may_be_unix = bool(re.match(r"\d{10}", cell))
    layout = layout_of(headings, time_is_a_date=may_be_unix or bool(re.search(r"\d[-/:]\d", cell)))
    if may_be_unix and not layout.values:
        layout = layout_of(headings, time_is_a_date=False)
    elif may_be_unix and has_fallback_unit and all(value.unit for value in layout.values):
        raise bad_cell(table.line, "time", "could hold dates or durations; write 'date', or 'time (ns)'")
    for heading in (headings[value.column] for value in layout.values):
        if (heading.label or "").lower() == "min":
            problem = "could be minutes or a minimum; write '(minutes)', or the unit that it has"
            raise bad_cell(table.line, heading.written, problem)
    return layout


def _unguarded(cell: str) -> str:
    """Without the quote that keeps a spreadsheet from running it."""
    return _FORMULA_GUARD.sub(r"\1", cell) if "'" in cell else cell


def _without_unit(cell: str) -> tuple[str, str | None]:
    """The k of 12k is no unit, and is left to be refused."""
    found = _NUMBER_AND_UNIT.fullmatch(cell)
    if found and is_number(found[1]) and (known_unit(found[2]) or re.search("[/%]", found[2])):
        return found[1], found[2]
    return cell, None


def _read(source: Source) -> Iterator[Draft]:
    yield from _Reader(source, next(find_tables(source.text, is_plain_header))).drafts()


FORMAT = Format("plain-csv", lambda source: any(find_tables(source.text, is_plain_header)), _read)
