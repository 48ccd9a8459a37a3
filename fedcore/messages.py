"""All that crosses the network: one `Request` to each site, and one `Reply` from it."""

from typing import Annotated, Literal, Self

import msgpack
from pydantic import BaseModel, ConfigDict, Field

from fedcore.learner import Group
from fedcore.measures import Measure
from fedcore.secure.identity import Credential

# Text from a site ends up in the coordinator's log, so it holds no control characters.
Text = Annotated[str, Field(pattern=r"^[^\p{C}]{1,120}$")]
RunId = Annotated[str, Field(pattern=r"^[0-9a-z-]{1,40}$")]
OPEN = "open"  # the name of the steps in which sites agree on columns, routes and scales


class Packed(BaseModel):
    """A validated record that travels as MessagePack."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def pack(self) -> bytes:
        packed: bytes = msgpack.packb(self.model_dump(exclude_none=True))
        return packed

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls.model_validate(msgpack.unpackb(packed))


class Term(Packed):
    """A site's part of a release. Only sites can read the content, except that of a boundary."""

    content: bytes
    shape: tuple[int, ...] = ()
    step: float = 1


class Total(Term):
    """What the coordinator made of `terms` terms, whose sites have these `shares` in all."""

    terms: int = 0
    shares: float = 1


class Result(Packed):
    """What one exchange of the job's step `number` came to, by release."""

    number: int
    totals: dict[str, Total] = {}


class NewKey(Packed):
    """The run's key, wrapped for each site and signed by the one that made it."""

    fingerprint: Text
    maker: Text
    signature: bytes
    wrapped: dict[str, bytes]


class Request(Packed):
    version: str
    run: RunId
    settings: str  # as JSON
    kind: Literal["hello", "key", "step"]
    # Exchanges are numbered. `after` is the last in which this site's reply was counted: a site
    # that is further on rolls back to it.
    serial: int = 0
    after: int = 0
    credentials: dict[Text, Credential] = {}  # of all sites, until this one has the run's key
    new_key: NewKey | None = None
    fingerprint: str | None = None  # of the run's key
    federation: dict[str, int] = {}  # the totals of the sites' counts, and the number of `sites`
    group: Group = Group()
    results: list[Result] = []  # of the exchange `after`, and of those that the site has missed

    @staticmethod
    def version_of(packed: bytes) -> str:
        """Read the version alone, since another release's other fields may not validate."""
        return str(msgpack.unpackb(packed)["version"])


class Hello(Packed):
    counts: dict[Text, Annotated[int, Field(ge=0)]]
    credential: Credential | None = None
    allows_scores: bool = True
    partitions: int | None = None  # how many sites there are, where they are simulated


class Step(Packed):
    """Where a site is in its job. One that misses a learner's step can catch up, but no other."""

    number: int
    name: Text
    kind: Literal["once", "learning", "last"]
    round: int = 0
    delivered_round: int | None = None  # in the last step, unless that is the last round

    @property
    def title(self) -> str:
        return f"Round {self.round}" if self.round else f"Step {self.name}"


class Failure(Packed):
    kind: Text
    detail: str | None = None  # never from a site with its own data


class Reply(Packed):
    """But for the first two, each field is the release of that name in the catalogue."""

    site: Text | None = None
    terms: dict[Text, Term] = {}

    failure: Failure | None = None
    hello: Hello | None = None
    run_key: NewKey | None = None
    step: Step | None = None
    schema_id: Text | None = None
    metrics: dict[Text, Measure] = {}
    counts: dict[Text, int] = {}
    embedding: list[float] | None = None

    def releases(self) -> set[str]:
        filled = {field.replace("_", " ") for field, value in self if value}
        return filled - {"site", "terms"} | self.terms.keys()
