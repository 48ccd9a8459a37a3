"""The ClientApp."""

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedcore.records import from_record, to_record

app = ClientApp()


@app.train()
def answer(message: Message, context: Context) -> Message:
    from client_app.handler import handle  # a roll call need not wait for PyTorch

    reply = handle(from_record(message.content), context.node_config)
    return Message(to_record(reply), reply_to=message)


@app.query()
def answer_roll_call(message: Message, context: Context) -> Message:
    """Show the coordinator that this site is done with every earlier message."""
    return Message(RecordDict(), reply_to=message)
