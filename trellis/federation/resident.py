"""The site's resident executor: check data and device, then answer messages until stopped.

It is a process of its own so that `trellis site` outlives a crash in it.
Usage: `python -m trellis.federation.resident FOLDER PORT NODE_CONFIG_JSON`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import httpx

import client_app.handler  # noqa: F401  (so that the first message does not wait for it)
from client_app.app import app
from fedcore.data.folder import read_folder
from fedcore.device import choose_device
from fedcore.errors import TrellisError
from fedcore.log import log, log_to_console
from fedcore.storage import write_atomically
from fedcore.version import code_version
from trellis.federation.site import VERDICT
from trellis.flower.executor import Executor, Line


def check(node_config: dict[str, Any]) -> None:
    folder = read_folder(node_config["data"])
    device = choose_device(node_config.get("device") or folder.device or "auto")
    for notice in folder.notices:
        log.info("%s", notice)
    counts = ", ".join(f"{name} {count:,}" for name, count in folder.data.counts().items())
    log.info("Read %s: %s. Device: %s.", node_config["data"], counts, device)


def main(line: Line, node_config: dict[str, Any]) -> None:
    log_to_console()
    # Worked out now, it stays that of the code in memory if the site is upgraded under it.
    log.info("Trellis %s", code_version())
    refusal = None
    try:
        check(node_config)
    except TrellisError as error:
        refusal = {"kind": type(error).__name__, "message": str(error)}
    write_atomically(line.folder / VERDICT, json.dumps(refusal).encode(), durable=False)
    if not refusal:
        try:
            Executor(line, app, node_config).serve()
        except httpx.HTTPError:
            sys.exit("The SuperNode dropped a message that was being answered.")


if __name__ == "__main__":
    main(Line(Path(sys.argv[1]), int(sys.argv[2])), json.loads(sys.argv[3]))
