"""The ServerApp."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedcore.settings.run_config import from_run_config
from server_app.coordinator import coordinate
from server_app.delivery import steady

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    coordinate(steady(grid), from_run_config(context.run_config), context.run_id)
