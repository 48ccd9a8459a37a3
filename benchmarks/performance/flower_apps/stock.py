"""FedCIGAR's rounds, written as Flower's tutorials would: FedAvg, then an exchange to evaluate.

It uses Trellis's own quick trainer and sends one flat array, and it neither encrypts nor
checkpoints. So all that it loses to Trellis is lost to the way it uses Flower.
"""

import json
import time
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from sklearn.metrics import roc_auc_score

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.network import Network
from fedcore.anomaly.trainer import Trainer
from fedcore.data import scaling
from fedcore.data.folder import read_folder
from fedcore.data.forms import GraphSet, Split
from fedcore.data.schema import Outline, agree
from fedcore.settings import resolve

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    sites, rounds = int(context.run_config["sites"]), int(context.run_config["rounds"])
    strategy = FedAvg(min_available_nodes=sites, min_train_nodes=sites, min_evaluate_nodes=sites)
    clock: list[float] = []
    result = strategy.start(
        grid, ArrayRecord(), rounds, evaluate_fn=lambda *_: clock.append(time.monotonic())
    )
    if not len(result.train_metrics_clientapp) == len(result.evaluate_metrics_clientapp) == rounds:
        raise RuntimeError("The sites failed in some round.")
    Path(str(context.run_config["clock"])).write_text(json.dumps(clock))


@client.train()
def train(message: Message, context: Context) -> Message:
    data, trainer = _load(message, context)
    chosen = np.flatnonzero(data.trains)
    metrics = MetricRecord({"loss": trainer.train(chosen), "num-examples": len(chosen)})
    arrays = ArrayRecord([trainer.weights()])
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    data, trainer = _load(message, context)
    chosen = np.flatnonzero(data.split == Split.TEST)
    auc = float(roc_auc_score(data.labels[chosen], trainer.evaluate(chosen).score))
    metrics = MetricRecord({"auc": auc, "num-examples": len(chosen)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


def _load(message: Message, context: Context) -> tuple[GraphSet, Trainer]:
    data = read_folder(str(context.node_config["data"])).data
    outline = Outline.of(data)
    schema = agree(outline, [outline])
    magnitudes = scaling.magnitudes(schema, data)
    schema = scaling.scaled(schema, magnitudes, scaling.moments(schema, data, magnitudes))
    settings = resolve({}).network
    graphs = Graphs(
        data.ptr, data.edge_index, schema.encode(data.features), settings.architecture()
    )
    network = Network(graphs.architecture, graphs.widths, seed=0, common_schema=True)
    trainer = Trainer(network, graphs, settings.schedule(), torch.device("cpu"))
    for weights in message.content.array_records["arrays"].to_numpy_ndarrays():
        trainer.load_weights(weights)
    return data, trainer
