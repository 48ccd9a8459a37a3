"""Differential privacy at a site: its share of the noise in a run, and its ledger over all runs."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from client_app.checkpoints import Checkpoints
from fedcore import storage
from fedcore.arrays import FloatArray, IntArray
from fedcore.errors import PolicyError, StorageError
from fedcore.releases import Release
from fedcore.secure import noise
from fedcore.settings import Settings

FORMAT = storage.Format("privacy ledger", 2, oldest=2)
DELTA = 1e-6  # at which a site's own epsilon holds, whatever a run asks for
ROUNDING = 1e-6


@dataclass(frozen=True)
class Ledger:
    """What each run has spent of the `epsilon` in a site's site.yaml."""

    path: Path
    epsilon: float

    def spent(self) -> float:
        return noise.epsilon_of(sum(self._entries().values()), DELTA)

    def require_room(self, settings: Settings, entry: str) -> dict[str, float]:
        """Return the entries with this run's among them, unless it would spend too much."""
        if not settings.epsilon:
            raise PolicyError(
                f"site.yaml has `epsilon: {self.epsilon:g}`, so a run must set epsilon too."
            )
        entries, precision = self._entries(), noise.precision_for(settings.epsilon, settings.delta)
        entries[entry] = max(precision, entries.get(entry, 0))
        if (total := noise.epsilon_of(sum(entries.values()), DELTA)) > self.epsilon + ROUNDING:
            raise PolicyError(
                f"This run would bring the privacy spent from epsilon {self.spent():.3g} to "
                f"{total:.3g}, and site.yaml allows {self.epsilon:g}. The ledger is {self.path}."
            )
        return entries

    def charge(self, settings: Settings, entry: str) -> None:
        """Enter a run in full, before it sends anything. A crash gives nothing back."""
        try:
            with FileLock(f"{self.path}.lock"):
                storage.save(self.path, FORMAT, {}, self.require_room(settings, entry))
        except OSError as error:
            raise StorageError(
                f"Cannot write the privacy ledger {self.path}: {error.strerror}. Name another file "
                "under `ledger:` in site.yaml."
            ) from None

    def _entries(self) -> dict[str, float]:
        return storage.load(self.path, FORMAT).facts if self.path.exists() else {}


def ledger_entry(checkpoints: Checkpoints) -> str:
    """Name a run by the checkpoints that hold its noise. Its id is the coordinator's choice."""
    return checkpoints.get_bytes("ledger").hex() if "ledger" in checkpoints else ""


@dataclass(frozen=True)
class Accountant:
    """Noises a site's terms, and keeps a run's releases within its budget."""

    settings: Settings
    checkpoints: Checkpoints
    ledger: Ledger | None

    def noised(
        self, release: Release, term: FloatArray | IntArray, step: str, sites: int
    ) -> FloatArray:
        """Return a clipped `term` with this site's noise, which is drawn once for a `step`."""
        if not release.sensitivity:
            raise PolicyError(f"The release {release.name} has no form that epsilon allows.")
        if (name := f"noised-{step}-{release.name}") not in self.checkpoints:
            self._spend(name, release.budget)
            share = self.own_deviation(release, sites) * noise.standard_normal(term.shape)
            self.checkpoints.put(name, {"term": term + share})
        return self.checkpoints.get(name)["term"]

    def own_deviation(self, release: Release, sites: int) -> float:
        """Return a site's part of the noise, which with the others' parts hides any one unit."""
        precision = noise.precision_for(self.settings.epsilon or 0, self.settings.delta)
        # Another site knows its own noise, and a coordinator that reads terms needs no sum.
        others = max(release.fewest_terms(sites) - 1, 1) if self.settings.encrypt else 1
        return float(release.sensitivity / (precision * release.budget * others) ** 0.5)

    def _spend(self, name: str, budget: float) -> None:
        spent = (
            json.loads(self.checkpoints.get_bytes("spent")) if "spent" in self.checkpoints else {}
        )
        spent[name] = budget
        if sum(spent.values()) > 1 + ROUNDING:
            raise PolicyError("The job would send more than this run's epsilon allows.")
        if self.ledger:
            if "ledger" not in self.checkpoints:
                self.checkpoints.put_bytes("ledger", secrets.token_bytes(16))
            self.ledger.charge(self.settings, ledger_entry(self.checkpoints))
        self.checkpoints.put_bytes("spent", json.dumps(spent).encode())
