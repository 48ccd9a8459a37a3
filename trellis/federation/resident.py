"""The site's resident worker: check data and device, then answer messages until stopped.

It is a process of its own so that a crash in it does not take the site off the federation.
Usage: `python -m trellis.federation.resident NODE_CONFIG_JSON`.
"""

import json
import sys
from functools import partial
from pathlib import Path

from client_app import worker
from client_app.handler import handle
from fedcore.data.folder import read_folder
from fedcore.device import choose_device
from fedcore.errors import TrellisError
from fedcore.log import log, log_to_console


def check(node_config: dict[str, str]) -> None:
    folder = read_folder(node_config["data"])
    device = choose_device(node_config.get("device") or folder.device or "auto")
    for notice in folder.notices:
        log.info("%s", notice)
    counts = ", ".join(f"{name} {count:,}" for name, count in folder.data.counts().items())
    log.info("Read %s: %s. Device: %s.", node_config["data"], counts, device)


def main(node_config: dict[str, str]) -> None:
    log_to_console()
    socket_path = node_config["worker"]
    try:
        check(node_config)
    except TrellisError as error:
        refusal = {"kind": type(error).__name__, "message": str(error)}
        Path(socket_path).with_suffix(".json").write_text(json.dumps(refusal))
        sys.exit(1)
    worker.serve(socket_path, partial(handle, node_config=node_config))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
