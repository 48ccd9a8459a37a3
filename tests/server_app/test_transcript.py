"""Record every message of a run on sites' own folders, and study it as the coordinator could."""

import re
import struct
from dataclasses import dataclass, field

import msgpack
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

import trellis
from fedcore.errors import TrellisError, WrongKeyError
from fedcore.messages import Reply, Step, Term
from fedcore.records import from_record
from fedcore.releases import catalogue
from fedcore.secure.keys import RunKey, SiteKey
from fedcore.secure.routing import routes_from_arrays
from fedcore.secure.sums import Vault
from fedcore.secure.wire import Sealed, split_frames
from fedcore.settings import Settings
from server_app.exchange import Exchange
from server_app.state import Member, RunState
from trellis.local import LocalGrid

SITES = ["north", "south", "west"]
# Every id, column name, category and class in the folders starts with this.
MARK = "hush"

# The fields of messages that the coordinator may read, and those that it may not.
READABLE = {
    "request": r"version|run|settings|kind|serial|after|fingerprint|group|federation\.\w+"
    r"|new_key\.(fingerprint|maker)"
    r"|results\.(number|totals\.[^.]+\.(shape|step|terms|shares))",
    "reply": r"site|hello\.(partitions|allows_scores|counts\.\w+)|schema_id|embedding"
    r"|run_key\.(fingerprint|maker)"
    r"|step\.\w+|terms\.[^.]+\.(shape|step)|metrics\.\w+|counts\.[^.]+",
}
OPAQUE = {
    "credential": r"request\.credentials\.\w+|reply\.hello\.credential",
    "signature": r"(request\.new_key|reply\.run_key)\.signature",
    "wrapped_key": r"(request\.new_key|reply\.run_key)\.wrapped\.\w+",
    "note": r"reply\.terms\.outline\.content",
    "notes": r"request\.results\.totals\.outline\.content",
    "pseudonyms": r"reply\.terms\.boundary\.content",
    "route": r"request\.results\.totals\.boundary\.content",
    "routed_sums": r"reply\.terms\.(class scores|risk levels)\.content",
    "sum": r"(request\.results\.totals|reply\.terms)\.[^.]+\.content",
}
WEIGHTS = {"anomaly": "autoencoder", "nodes": "network weights"}
SHORT = {"rounds": 2, "classifier.scorer-steps": 1, "classifier.hops": 1}
LONGEST_LIST = {"reply.embedding": 512}  # any other is a shape, a group, or a metric


def features(random, count):
    return {
        f"{MARK}_balance": random.normal(1000, 300, count),
        f"{MARK}_kind": random.choice([f"{MARK}-retail", f"{MARK}-trade"], count),
    }


def graph_tables(random):
    """Each site has 40 rings of five nodes."""
    graph, node = np.divmod(np.arange(200), 5)
    for site in SITES:
        graphs = [f"{MARK}-{site}-graph-{number}" for number in graph]
        here, after = ([f"{MARK}-node-{n}" for n in each] for each in (node, (node + 1) % 5))
        nodes = pd.DataFrame({"graph": graphs, "node": here, **features(random, 200)})
        yield site, nodes, pd.DataFrame({"graph": graphs, "source": here, "target": after})


def node_tables(random):
    """Each site has a third of one graph, and the edges that touch it."""
    ids = np.array([f"{MARK}-account-{number:03}" for number in range(180)])
    labels = random.choice([f"{MARK}-honest", f"{MARK}-mule"], 180)
    nodes = pd.DataFrame({"node": ids, "label": labels, **features(random, 180)})
    source = random.integers(180, size=200)
    target = (source + random.integers(1, 180, size=200)) % 180
    edges = pd.DataFrame({"source": ids[source], "target": ids[target]})
    for index, site in enumerate(SITES):
        yield site, nodes[index::3], edges[(source % 3 == index) | (target % 3 == index)]


@dataclass
class Transcript:
    """A run's messages, and the secrets to look for in them."""

    messages: list[tuple[str, bytes]] = field(default_factory=list)
    run_keys: list[RunKey] = field(default_factory=list)
    site_keys: list[SiteKey] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    far_ends: set[str] = field(default_factory=set)

    def fields(self):
        def flatten(path, value):
            if path == "request.results" and isinstance(value, list):
                yield from (found for result in value for found in flatten(path, result))
                return
            if not isinstance(value, dict):
                yield path, value
                return
            for name, inner in value.items():
                yield from flatten(f"{path}.{name}", inner)

        for direction, packed in self.messages:
            yield from flatten(direction, msgpack.unpackb(packed))


def record(folder, task, settings):
    transcript = Transcript()
    tables = {"anomaly": graph_tables, "nodes": node_tables}[task](np.random.default_rng(0))
    for site, nodes, edges in tables:
        (folder / site).mkdir(parents=True)
        nodes.to_csv(folder / site / "nodes.csv", index=False)
        edges.to_csv(folder / site / "edges.csv", index=False)
        (folder / site / "site.yaml").write_text("allow: [plaintext, scores]\n")
        transcript.numbers += nodes[f"{MARK}_balance"].tolist()[:10]
        transcript.far_ends |= {*edges["source"], *edges["target"]} - set(nodes["node"])

    def deliver(grid, message, deliver=LocalGrid.deliver):
        reply = deliver(grid, message)
        transcript.messages.append(("request", from_record(message.content)))
        transcript.messages.append(("reply", from_record(reply.content)))
        return reply

    def keeping(generate, kept):
        return lambda: kept.append(generate()) or kept[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalGrid, "deliver", deliver)
        patch.setattr(RunKey, "generate", keeping(RunKey.generate, transcript.run_keys))
        patch.setattr(SiteKey, "generate", keeping(SiteKey.generate, transcript.site_keys))
        sites = [folder / site for site in SITES]
        keys = {"pages": False} | settings
        transcript.summary = trellis.run(sites=sites, out=folder / "run", settings=keys).summary
    return transcript


class Auditor:
    """Has one method for each kind in OPAQUE, which confirms that bytes are what they claim."""

    def __init__(self, transcript):
        self.transcript = transcript
        (self.key,) = transcript.run_keys
        self.stranger = Vault(RunKey.generate(), encrypt=True)

    def leaks(self):
        """Return the fields that the table does not cover, and the secrets found anywhere."""
        fields = {path for path, value in self.transcript.fields() if not self.allows(path, value)}
        wire = b"".join(packed for _, packed in self.transcript.messages)
        return fields | {name for name, secret in self.secrets() if secret in wire}

    def secrets(self):
        yield from (("text", f"{MARK}{joint}".encode()) for joint in ("-", "_"))
        material = self.key.to_bytes()
        yield from (("run key", material[at : at + 16]) for at in (0, 16, 1000, 20_000))
        yield from (("site key", key.to_bytes()) for key in self.transcript.site_keys)
        for number in self.transcript.numbers[::5]:
            forms = struct.pack("<d", number), struct.pack(">d", number), str(number)[:10].encode()
            yield from (("feature", form) for form in forms)

    def allows(self, path, value):
        if isinstance(value, bytes) or "credential" in path:
            kinds = [kind for kind, pattern in OPAQUE.items() if re.fullmatch(pattern, path)]
            return bool(kinds) and getattr(self, kinds[0])(value)
        direction, name = path.split(".", 1)
        short = not isinstance(value, list) or len(value) <= LONGEST_LIST.get(path, 3)
        return short and bool(re.fullmatch(READABLE[direction], name))

    def credential(self, content):
        public_key, identity, signature = content
        is_own = public_key in {key.public for key in self.transcript.site_keys}
        return is_own and identity.startswith(b"ecdsa-sha2-") and self.signature(signature)

    def signature(self, content):
        return len(decode_dss_signature(content)) == 2

    def wrapped_key(self, content):
        openers = sum(opens(RunKey.unwrap, content, key) for key in self.transcript.site_keys)
        return openers == 1

    def note(self, content):
        return opens(self.key.open_note, content) and not opens(
            self.stranger.key.open_note, content
        )

    def notes(self, content):
        return all(map(self.note, msgpack.unpackb(content).values()))

    def pseudonyms(self, content):
        """They are those of boundary nodes, in an order that says nothing of ids or rows."""
        sides = [np.frombuffer(side, np.uint64).tolist() for side in msgpack.unpackb(content)]
        boundary = self.key.pseudonyms(np.array([*self.transcript.far_ends], object))
        return all(set(sent) <= set(boundary.tolist()) and sent == sorted(sent) for sent in sides)

    def route(self, content):
        arrays = safetensors.numpy.load(content)
        small = all(array.max(initial=0) < 1000 for array in arrays.values())
        return small and len(arrays) == len(*routes_from_arrays(arrays))

    def sum(self, content):
        if not content:
            return True
        sealed = Sealed.from_bytes(content, self.key.fingerprint)
        readers = [Vault(self.key, encrypt=True), self.stranger]
        return [opens(reader.open_sealed, sealed) for reader in readers] == [True, False]

    def routed_sums(self, content):
        return all(self.sum(frame) for frame in split_frames(content, len(SITES)).values())


def opens(opener, *arguments):
    try:
        opener(*arguments)
    except TrellisError:
        return False
    return True


@pytest.mark.parametrize("task", ["anomaly", "nodes"])
def test_a_default_run_sends_only_what_the_catalogue_lists(tmp_path, task):
    transcript = record(tmp_path, task, {})
    replies = [Reply.unpack(packed) for kind, packed in transcript.messages if kind == "reply"]
    sent = set().union(*(reply.releases() for reply in replies))
    assert sent == transcript.summary["releases"].keys()
    assert sent == catalogue(Settings(task=task)).keys() - {"failure"}
    assert Auditor(transcript).leaks() == set()
    assert not any(path.name.endswith("key.safetensors") for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("task", ["anomaly", "nodes"])
def test_the_audit_fails_without_encryption(tmp_path, task):
    leaks = Auditor(record(tmp_path, task, SHORT | {"encrypt": False})).leaks()
    for name in (WEIGHTS[task], "moments"):
        assert {f"reply.terms.{name}.content", f"request.results.totals.{name}.content"} <= leaks
    assert ("reply.terms.class scores.content" in leaks) == (task == "nodes")
    assert not {"text", "run key", "reply.terms.outline.content"} & leaks


def test_the_audit_finds_column_names_in_an_unsealed_outline(tmp_path, monkeypatch):
    for method in ("seal_note", "open_note"):
        monkeypatch.setattr(RunKey, method, lambda _, note: note)
    assert {"text", "reply.terms.outline.content"} <= Auditor(
        record(tmp_path, "nodes", SHORT)
    ).leaks()


def test_a_route_does_not_say_which_site_a_destination_is():
    nodes = np.arange(20, dtype=np.uint64)
    names = [f"site-{number:02}" for number in range(20)]

    def own_number():
        state = RunState(run="run", settings="", members={n: Member(counts={}) for n in names})
        exchange = Exchange(state, catalogue(Settings(task="nodes")), [names], embed=False)
        for own, name in enumerate(names):
            claim = [np.delete(nodes, own).tobytes(), nodes[own].tobytes()]
            terms = {"boundary": Term(content=msgpack.packb(claim))}
            exchange.add(name, Reply(step=Step(number=1, name="open", kind="once"), terms=terms))
        exchange.post_totals(1)
        (result,) = state.results_for(names[0])
        (route,) = routes_from_arrays(safetensors.numpy.load(result.totals["boundary"].content))
        return np.diff(route.starts).argmin()

    assert len({own_number() for _ in range(8)}) > 1


def test_two_runs_with_one_seed_have_different_keys(tmp_path):
    first, second = (record(tmp_path / name, "nodes", SHORT) for name in "ab")
    weights = dict(first.fields())["reply.terms.network weights.content"]
    assert first.run_keys[0].ckks_secret != second.run_keys[0].ckks_secret
    with pytest.raises(WrongKeyError):
        Vault(second.run_keys[0], encrypt=True).open(weights)
