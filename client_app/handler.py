"""Answer one packed request, in any engine. Sites stay in memory between calls."""

from collections.abc import Mapping
from typing import Any

from client_app.session import Session
from client_app.source import has_own_data, without_foreign_paths
from fedcore.errors import DataError, PolicyError, TrellisError, VersionError, WrongKeyError
from fedcore.log import log, log_to_console
from fedcore.messages import Failure, Reply, Request
from fedcore.settings import Settings
from fedcore.version import code_version

# A simulation answers for many sites in one process: run -> node -> site.
_sites: dict[str, dict[Any, Session]] = {}


def handle(packed: bytes, node_config: Mapping[str, Any]) -> bytes:
    """Return the packed reply. An error stays in the site's log, and only its kind is sent."""
    log_to_console()
    site = None
    public = False
    try:
        if (version := Request.version_of(packed)) != code_version():
            raise VersionError(
                f"The coordinator runs Trellis {version}, and this site {code_version()}."
            )
        request = Request.unpack(packed)
        sent = Settings.model_validate_json(request.settings)
        public = not has_own_data(sent, node_config)
        settings = without_foreign_paths(sent, node_config)
        if request.kind == "hello" and not request.serial:
            _forget(request.run, node_config)  # a run may open again, under the same id
        site = _find_site(request.run, settings, node_config)
        reply = site.answer(request)
        if reply.step and reply.step.kind == "last":
            _forget(request.run, node_config)
        return reply.pack()
    except Exception as error:
        if site and isinstance(error, DataError | PolicyError | WrongKeyError):
            _forget(request.run, node_config)  # so that what its owner mends is read
        expected = isinstance(error, TrellisError)
        if not (public and expected):
            (site.log if site else log).error("%s", error, exc_info=not expected)
        failure = Failure(kind=type(error).__name__, detail=str(error) if public else None)
        return Reply(site=site.name if site else node_config.get("name"), failure=failure).pack()


def forget_sites() -> None:
    """Free the memory of the sites that this process has answered for."""
    _sites.clear()


def _forget(run: str, node_config: Mapping[str, Any]) -> None:
    _sites.get(run, {}).pop(_identity(node_config), None)


def _find_site(run: str, settings: Settings, node_config: Mapping[str, Any]) -> Session:
    if run not in _sites:
        forget_sites()
    sites = _sites.setdefault(run, {})
    node = _identity(node_config)
    if node not in sites or not sites[node].adopt(settings):
        sites[node] = Session(run, settings, node_config)
    return sites[node]


def _identity(node_config: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(node_config.get(key) for key in ("partition-id", "data", "name"))
