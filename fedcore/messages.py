"""All that crosses the network: one `Request` to each site, and one `Reply` from it.

Fields of type `Sealed` are readable by sites alone. The coordinator can read the others.
"""

from enum import StrEnum
from typing import Annotated, Self

import msgpack
from pydantic import BaseModel, ConfigDict, Field

from fedcore.measures import Measure

Sealed = bytes
# Text from a site ends up in the coordinator's log, so it holds no control characters.
Text = Annotated[str, Field(pattern=r"^[^\p{C}]{1,120}$")]
RunId = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,40}$")]


class Opening(StrEnum):
    """The steps that open a run, in order. A task names the steps that follow."""

    HELLO = "hello"
    KEY = "key"
    OUTLINE = "outline"
    MAGNITUDES = "magnitudes"
    MOMENTS = "moments"


NEXT_PART = "part"  # carries on a neighbor sum that is too large for one exchange
CLOSE = "close"


class Packed(BaseModel):
    """A validated record that travels as MessagePack."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def pack(self) -> bytes:
        packed: bytes = msgpack.packb(self.model_dump(exclude_none=True))
        return packed

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls.model_validate(msgpack.unpackb(packed))


class Average(Packed):
    """A group's sum of weights, each scaled by its site's share."""

    total: Sealed
    shares: float  # of the sites that are in the sum
    terms: int


class Mail(Packed):
    """What earlier exchanges have left for a site."""

    public_keys: dict[str, bytes] | None = None  # for the site that makes the run's key
    key: Sealed | None = None
    outlines: dict[str, Sealed] | None = None
    route: bytes | None = None  # where the site's rows go in a neighbor sum
    scale: Sealed | None = None  # the sum of magnitudes, then that of moments
    average: Average | None = None
    total: Sealed | None = None
    rows: Sealed | None = None


class Request(Packed):
    version: str
    run: RunId
    settings: str  # as JSON
    step: str
    position: int = 0  # of the step in the run's plan
    round: int = 0
    part: int = 0
    # Exchanges are numbered. `after` is the last training step of this site to be counted: a site
    # that is further on rolls back to it.
    serial: int = 0
    after: int = 0
    fingerprint: str | None = None  # of the run's key
    federation: dict[str, int] = {}  # the totals of the sites' counts
    schema_peers: int = 1
    group_size: int = 1
    share: float = 1  # of the group's training data
    wants_embedding: bool = False
    select_by: str | None = None
    deliver_best: bool = False
    mail: Mail = Mail()

    @staticmethod
    def version_of(packed: bytes) -> str:
        """Read the version alone, since another release's other fields may not validate."""
        return str(msgpack.unpackb(packed)["version"])


class Hello(Packed):
    counts: dict[Text, Annotated[int, Field(ge=0)]]
    public_key: bytes | None = None
    partitions: int | None = None  # how many sites there are, where they are simulated


class NewKey(Packed):
    fingerprint: Text
    wrapped: dict[str, Sealed]


class Boundary(Packed):
    """Keyed pseudonyms, eight bytes each, of the nodes that a site adds to and is owed sums for."""

    gives: bytes
    wants: bytes


class SchemaSummary(Packed):
    fingerprint: Text
    width: int


class Failure(Packed):
    kind: Text
    detail: str | None = None  # never from a site with its own data


class Reply(Packed):
    site: Text | None = None
    failure: Failure | None = None

    hello: Hello | None = None
    new_key: NewKey | None = None
    outline: Sealed | None = None
    boundary: Boundary | None = None
    agreed: SchemaSummary | None = None
    scale: Sealed | None = None

    metrics: dict[Text, Measure] = {}
    counts: dict[Text, int] = {}
    embedding: list[float] | None = None
    weights: Sealed | None = None
    addend: Sealed | None = None
    rows: Sealed | None = None
    parts: int = 0  # of the neighbor sum that `rows` belongs to
