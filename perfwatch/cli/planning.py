"""`--plan`, for `run` and `compare`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from perfwatch.cli import output

if TYPE_CHECKING:
    from perfwatch.measure.repository import Revision
    from perfwatch.model.forecast import Forecast
    from perfwatch.tracking.archive import Archive
    from perfwatch.tracking.measuring.forecasting import Forecaster
    from perfwatch.tracking.measuring.running import HistoryJob


def show(
    job: "HistoryJob",
    revisions: "Sequence[Revision]",
    archive: "Archive",
    as_json: bool,
    foresee: "Callable[[Forecaster], Forecast]",
) -> None:
    from perfwatch.report.terminal.forecast import forecast_lines
    from perfwatch.tracking.measuring.forecasting import Forecaster

    with output.showing_progress() as job.progress:
        survey = job.survey(revisions)
    price = job.choices.for_revision(revisions[-1]).gpu_hour_price
    forecast = foresee(Forecaster(survey, archive, job.choices.project, price))
    for module, reason in survey.suite.broken.items():
        output.tell(f"{module} cannot be imported, so its cases are unknown: {reason}", "yellow")
    if as_json:
        output.show_json(forecast.model_dump_json())
    else:
        output.show(forecast_lines(forecast))
