"""Coordinate one run, from its folder to its summary."""

from contextlib import suppress
from pathlib import Path

from flwr.serverapp import Grid

from fedcore.errors import DataError, DiskFullError, SchemaError, SettingsError, TrellisError
from fedcore.log import log, log_to_console, log_to_file
from fedcore.pages.templates import sparing_results
from fedcore.settings import Settings
from fedcore.settings.model import default_runs_folder
from fedcore.storage import naming_a_full_disk, require_room
from server_app import round_log
from server_app.bookkeeping import Bookkeeper
from server_app.rescoring import rescoring_settings
from server_app.run_folder import RunFolder, new_run_id
from server_app.state import RunState
from server_app.strategies import STRATEGIES
from server_app.wording import resume_advice


def coordinate(grid: Grid, settings: Settings, flower_run_id: int) -> None:
    log_to_console()
    _check_paths(settings)
    run = new_run_id()
    folder = RunFolder(Path(settings.out or default_runs_folder() / run).expanduser())
    settings = settings.model_copy(update={"out": str(folder.path)})
    if settings.resume:
        settings = folder.resumed_settings(settings)
    elif settings.rescore and not settings.rescore_id:
        settings = rescoring_settings(settings)
    with naming_a_full_disk(folder.path), folder.claimed(), log_to_file(folder.log):
        if settings.resume and folder.is_complete():
            log.info("The run in %s is complete, and every site has its model.", folder.path)
            return
        require_room(folder.path)
        if settings.resume:
            state = folder.restore()
            state.settings = settings.to_store()
        else:
            state = RunState(run=folder.check_unused() or run, settings=settings.to_store())
        round_log.log_start(settings, state.run)
        books = Bookkeeper(folder, settings, state)
        try:
            if not settings.resume:
                books.commit()  # so that --resume works, however early the run stops
            with naming_a_full_disk(folder.path):
                STRATEGIES[settings.strategy](books, flower_run_id).start(grid)
        except BaseException as error:
            _record_failure(books, error)
            raise
        summary = books.summary("completed")
        folder.write_json(folder.summary, summary)
        folder.progress.unlink(missing_ok=True)
        _write_report(books)
        round_log.log_outcome(summary)


def _check_paths(settings: Settings) -> None:
    """A run cannot learn the folder that `flwr run` was typed in."""
    for path in (settings.out, settings.data_dir, settings.rescore, *settings.site_dirs):
        if path and not Path(path).expanduser().is_absolute():
            raise SettingsError(f"Under `flwr run`, paths must be absolute, and {path} is not.")


def _record_failure(books: Bookkeeper, error: BaseException) -> None:
    if not isinstance(error, Exception):  # Ctrl-C, or `trellis stop`
        summary = books.summary("stopped")
    elif isinstance(error, TrellisError):
        summary = books.summary("failed", str(error))
    else:
        log.error("The coordinator failed.", exc_info=error)
        summary = books.summary("failed", type(error).__name__)
    with suppress(DiskFullError):
        books.folder.write_json(books.folder.progress, summary)
    if books.state.members and not isinstance(error, DataError | SchemaError):  # data must change
        log.info("%s", resume_advice(books.folder.path))
    _write_report(books)


def _write_report(books: Bookkeeper) -> None:
    if books.settings.pages:
        with sparing_results(log.warning):
            from server_app.report.page import write_report

            write_report(books.folder.path)
