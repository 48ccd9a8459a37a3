"""All the exchanges of a run: those that open it, then the task's."""

from fedcore.messages import Opening
from fedcore.settings import Settings
from server_app.phases import anomaly, nodes
from server_app.phases.step import Step


def plan(settings: Settings) -> list[Step]:
    """Return the steps that follow the sites' hello."""
    steps = {"anomaly": anomaly.steps, "nodes": nodes.steps}[settings.task](settings)
    if settings.strategy == "alone":
        return steps
    return [Step(name) for name in Opening if name != Opening.HELLO] + steps
