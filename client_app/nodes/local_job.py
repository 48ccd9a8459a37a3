"""`neighbors=none`: one linear model, whose scores travel over the edges within the site."""

from dataclasses import replace

from scipy.sparse import csr_array

from client_app.job import Setup
from client_app.nodes.blend_job import BlendJob
from client_app.nodes.clues import inputs, local_clues
from client_app.nodes.model import NodesModel
from client_app.nodes.saved_sums import SavedSums
from fedcore.data.forms import GraphPart
from fedcore.nodes.evidence import Clues
from fedcore.nodes.scorer import Examples, labelled


class LocalJob(BlendJob):
    """Edges to other sites are dropped, so that not even the blend's statistics reflect them."""

    def __init__(self, setup: Setup[GraphPart]) -> None:
        super().__init__(setup)
        self.adjacency: csr_array = self.adjacency[: self.own, : self.own]

    def _examples(self) -> list[Examples]:
        x = inputs(self.learned, self.features)
        return [labelled(x, self.labels, self.known_labels >= 0, self.classes)]

    def _clues(self) -> Clues:
        hops = self.setup.settings.classifier.hops
        return local_clues(self.learned, self.features, self.adjacency, hops)

    def _model(self) -> NodesModel:
        if not self.learned:
            return super()._model()
        # There are no sums, but the saved labels are found by the same ids.
        return replace(
            super()._model(), sums=SavedSums.of(self.setup.data, csr_array((self.own, 0)))
        )
