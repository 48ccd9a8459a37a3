"""A Flower app that does nothing, as quickly as Flower's interfaces allow."""

import json
import time
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

POLL_SECONDS = 0.1

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    while len(nodes := list(grid.get_node_ids())) < int(context.run_config["sites"]):
        time.sleep(POLL_SECONDS)
    clock = [time.monotonic()]
    for _ in range(int(context.run_config["rounds"])):
        awaited = set(grid.push_messages([Message(RecordDict(), node, "query") for node in nodes]))
        while awaited:
            time.sleep(POLL_SECONDS)
            for reply in grid.pull_messages(awaited):
                if reply.has_error():
                    raise RuntimeError(reply.error.reason)
                awaited.remove(reply.metadata.reply_to_message_id)
        clock.append(time.monotonic())
    Path(str(context.run_config["clock"])).write_text(json.dumps(clock))


@client.query()
def answer(message: Message, context: Context) -> Message:
    return Message(RecordDict(), reply_to=message)
