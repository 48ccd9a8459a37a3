"""A site's side of opening a run: the key, the schema, the scale and the routes."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import safetensors.numpy

from client_app.neighbor_sums import boundary_rows
from client_app.shelf import Shelf
from fedcore.arrays import IntArray
from fedcore.data import scaling
from fedcore.data.forms import GraphPart, SiteData
from fedcore.data.schema import Outline, Schema, agree, describe_difference
from fedcore.errors import RunError, WrongKeyError
from fedcore.messages import Boundary, Mail, NewKey, Reply, Request, SchemaSummary
from fedcore.secure.fixed_point import open_reals, seal_reals
from fedcore.secure.keys import RunKey, SiteKey
from fedcore.secure.sums import Vault
from fedcore.settings import Settings


class Agreement:
    """What a site settles with the others. All of it is on the shelf, so a restart loses none."""

    def __init__(
        self, data: SiteData, settings: Settings, shelf: Shelf, note: Callable[[str], None]
    ) -> None:
        self.data = data
        self.settings = settings
        self.shelf = shelf
        self.note = note

    def public_key(self) -> bytes:
        if "site-key" not in self.shelf:
            self.shelf.put_bytes("site-key", SiteKey.generate().to_bytes())
        return SiteKey.from_bytes(self.shelf.get_bytes("site-key")).public

    @cached_property
    def run_key(self) -> RunKey:
        if "run-key" not in self.shelf:
            raise WrongKeyError(f"This site does not hold the run's key in {self.shelf.folder}.")
        return RunKey.from_bytes(self.shelf.get_bytes("run-key"))

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.run_key, self.settings.encrypt)

    def check_key(self, fingerprint: str) -> None:
        if self.run_key.fingerprint != fingerprint:
            raise WrongKeyError(
                f"This site holds key {self.run_key.fingerprint}, but the run uses {fingerprint}."
            )

    def key(self, request: Request) -> Reply:
        """Make the run's key. The maker gets it back like the others, once it is committed."""
        key = RunKey.generate()
        publics = request.mail.public_keys or {}
        wrapped = {name: key.wrap(public) for name, public in publics.items()}
        return Reply(new_key=NewKey(fingerprint=key.fingerprint, wrapped=wrapped))

    def outline(self, request: Request) -> Reply:
        """Take the key. Tell the sites our columns, and the coordinator our boundary."""
        site_key = SiteKey.from_bytes(self.shelf.get_bytes("site-key"))
        self.run_key = RunKey.unwrap(request.mail.key or b"", site_key)
        self.check_key(str(request.fingerprint))
        self.shelf.put_bytes("run-key", self.run_key.to_bytes())
        self.note(f"The run's key has fingerprint {self.run_key.fingerprint}.")
        outline = self.run_key.seal_note(Outline.of(self.data).model_dump_json().encode())
        return Reply(outline=outline, boundary=self._boundary())

    def magnitudes(self, request: Request) -> Reply:
        """Agree on the schema, and add to the sum of how large each numeric column is."""
        own = Outline.of(self.data)
        outlines = {
            name: Outline.model_validate_json(self.run_key.open_note(sealed))
            for name, sealed in (request.mail.outlines or {}).items()
        }
        schema = agree(own, list(outlines.values()))
        for name, other in outlines.items():
            if difference := describe_difference(own, other):
                self.note(f"The columns of {name} differ from ours: {difference}")
        self.shelf.put_bytes("schema", schema.model_dump_json().encode())
        if request.mail.route:
            self.shelf.put("route", safetensors.numpy.load(request.mail.route))
        # Keyed, or the coordinator could guess column names and check its guesses.
        pseudonym = self.run_key.pseudonyms(np.array([schema.fingerprint], dtype=object))
        agreed = SchemaSummary(fingerprint=pseudonym.tobytes().hex(), width=schema.width)
        if not schema.needs_scales:
            return Reply(agreed=agreed)
        return Reply(
            agreed=agreed, scale=self._seal(scaling.magnitudes(schema, self.data), request)
        )

    def moments(self, request: Request) -> Reply:
        """Add to the sum that gives each numeric column's mean and deviation."""
        if not request.mail.scale:
            return Reply()
        magnitudes = self._open(request.mail.scale)
        self.shelf.put("magnitudes", {"total": magnitudes})
        moments = scaling.moments(self._unscaled(), self.data, magnitudes)
        return Reply(scale=self._seal(moments, request))

    def schema(self, mail: Mail) -> Schema:
        """Return the agreed schema with its scales, whose last sum comes with the first step."""
        if self.settings.strategy == "alone":
            return self._own_schema()
        schema = self._unscaled()
        if not schema.needs_scales:
            return schema
        if mail.scale:
            self.shelf.put("moments", {"total": self._open(mail.scale)})
        if "moments" not in self.shelf:
            raise RunError("The federation's scales never reached this site.")
        magnitudes, moments = (self.shelf.get(name)[0] for name in ("magnitudes", "moments"))
        return scaling.scaled(schema, magnitudes["total"], moments["total"])

    def _own_schema(self) -> Schema:
        outline = Outline.of(self.data)
        schema = agree(outline, [outline])
        if not schema.needs_scales:
            return schema
        magnitudes = scaling.magnitudes(schema, self.data)
        return scaling.scaled(schema, magnitudes, scaling.moments(schema, self.data, magnitudes))

    def _unscaled(self) -> Schema:
        return Schema.model_validate_json(self.shelf.get_bytes("schema"))

    def _boundary(self) -> Boundary | None:
        if not isinstance(self.data, GraphPart) or self.settings.neighbors == "none":
            return None
        names = np.concatenate([self.data.node_names, self.data.far_names])
        rows, claimed = {}, {}
        for side, nodes in boundary_rows(self.data).items():
            pseudonyms = self.run_key.pseudonyms(names[nodes])
            order = np.argsort(pseudonyms)  # the order of the ids is not the coordinator's business
            rows[side], claimed[side] = nodes[order], pseudonyms[order].tobytes()
        self.shelf.put("boundary", rows)
        return Boundary(**claimed)

    def _seal(self, values: IntArray, request: Request) -> bytes:
        terms = request.federation["sites"]
        return seal_reals(self.vault, values, limit=2.0**scaling.TERM_BITS, step=1, terms=terms)

    def _open(self, total: bytes) -> IntArray:
        return open_reals(self.vault, total, 1).astype(np.int64)
