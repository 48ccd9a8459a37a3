"""The ClientApp.

A SuperNode starts a process for every message, so this module imports nothing heavy, and passes
the message to the site's resident worker where there is one.
"""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedcore.records import from_record, to_record

app = ClientApp()


@app.train()
def answer(message: Message, context: Context) -> Message:
    request = from_record(message.content)
    if "worker" in context.node_config:
        from client_app.worker import ask

        try:
            reply = ask(str(context.node_config["worker"]), request)
        except OSError:
            # Flower forwards the text of an exception, and this one names a path.
            raise ConnectionError("The site's worker is not running.") from None
    else:
        from client_app.handler import handle

        reply = handle(request, context.node_config)
    return Message(to_record(reply), reply_to=message)
