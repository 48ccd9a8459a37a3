"""A site's keys in one run: its identity, its own key pair, and the key that all sites share."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from client_app.checkpoints import Checkpoints
from fedcore.errors import WrongKeyError
from fedcore.messages import NewKey, Request
from fedcore.secure.identity import Credential, Identity, check_run_key, check_sites, fingerprint
from fedcore.secure.keys import RunKey, SiteKey


class Keyring:
    def __init__(
        self,
        name: str,
        checkpoints: Checkpoints,
        kit: str | None,
        peers: Mapping[str, str],
        note: Callable[[str], None],
    ) -> None:
        self.name = name
        self.checkpoints = checkpoints
        self.kit = kit
        self.peers = peers
        self.note = note

    def credential(self, run: str) -> Credential:
        return self._identity.vouch(run, self.name, self._site_key.public)

    def make_run_key(self, request: Request) -> NewKey:
        """The maker gets the key back like the others, once it is committed."""
        self._check_sites(request)
        key, sites = RunKey.generate(), request.credentials
        return NewKey(
            fingerprint=key.fingerprint,
            maker=self.name,
            signature=self._identity.sign_run_key(request.run, key.fingerprint, sites),
            wrapped={name: key.wrap(each.public_key) for name, each in sites.items()},
        )

    def run_key(self, request: Request) -> RunKey:
        """Return the run's key. The request that brings it must show who else holds it."""
        if new := request.new_key:
            self._check_sites(request)
            key, sites = RunKey.unwrap(new.wrapped[self.name], self._site_key), request.credentials
            check_run_key(request.run, key.fingerprint, sites, new.maker, new.signature)
            self.checkpoints.put_bytes("run-key", key.to_bytes())
            holders = ", ".join(f"{name} {fingerprint(sites[name].identity)}" for name in sites)
            self.note(f"The run's key has fingerprint {key.fingerprint}. It is held by {holders}.")
        if "run-key" not in self.checkpoints:
            folder = self.checkpoints.folder
            raise WrongKeyError(f"This site does not hold the run's key in {folder}.")
        key = RunKey.from_bytes(self.checkpoints.get_bytes("run-key"))
        if key.fingerprint != request.fingerprint:
            raise WrongKeyError(
                f"This site holds key {key.fingerprint}, but the run uses {request.fingerprint}."
            )
        return key

    def _check_sites(self, request: Request) -> None:
        own = request.credentials.get(self.name)
        if not own or own[:2] != (self._site_key.public, self._identity.public):
            raise WrongKeyError("The run lists another key than this site's under its name.")
        pinned = {**self.peers, self.name: fingerprint(own.identity)} if self.peers else {}
        check_sites(request.run, request.credentials, pinned)

    @cached_property
    def _identity(self) -> Identity:
        if self.kit:
            return Identity.of_kit(Path(self.kit))
        return Identity(self._kept("identity-key", Identity.generate))

    @cached_property
    def _site_key(self) -> SiteKey:
        return SiteKey.from_bytes(self._kept("site-key", lambda: SiteKey.generate().to_bytes()))

    def _kept(self, name: str, generate: Callable[[], bytes]) -> bytes:
        if name not in self.checkpoints:
            self.checkpoints.put_bytes(name, generate())
        return self.checkpoints.get_bytes(name)
