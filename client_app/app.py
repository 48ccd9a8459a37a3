"""The ClientApp."""

import sys

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedcore.records import from_record, to_record

app = ClientApp()


@app.train()
def answer(message: Message, context: Context) -> Message:
    from client_app.handler import handle  # a roll call need not wait for PyTorch
    from client_app.source import SIMULATED

    # Flower runs simulated nodes, and no others, in Ray's workers.
    in_ray = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    reply = handle(from_record(message.content), {SIMULATED: in_ray, **context.node_config})
    return Message(to_record(reply), reply_to=message)


@app.query()
def answer_roll_call(message: Message, context: Context) -> Message:
    """Show the coordinator that this site is done with every earlier message."""
    return Message(RecordDict(), reply_to=message)
