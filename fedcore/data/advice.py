"""Draft a site.yaml for a folder that is not understood, from the headers of its tables."""

import re
from typing import Any

import yaml

from fedcore.data.roles import ROLES
from fedcore.data.site_file import SITE_FILE, SiteFile

_THING = "(node|vertex|account|acct|user|customer|entity|item|person|page|name)"
_ID = "(id|no|number|key)"
_PLACE = "(site|bank|org)(id|name)?"
_FROM, _TO = (
    "(source|src|from|sender|payer|orig|origin|originator|debtor|start|head)",
    "(target|dst|dest|destination|to|receiver|recipient|payee|bene|beneficiary|creditor|end|tail)",
)
# What each role is often called, in lower case and without punctuation.
_USUAL_NAMES = {
    "source_site": f"{_FROM}{_PLACE}",
    "target_site": f"{_TO}{_PLACE}",
    "source": f"{_THING}?{_FROM}{_THING}?{_ID}?|({_THING}|id|txid)1",
    "target": f"{_THING}?{_TO}{_THING}?{_ID}?|({_THING}|id|txid)2",
    "graph": f"(graph|trace|case|session|block|run|job|mol|molecule|compound){_ID}?",
    "event": "(event|activity|action|syscall|operation|template)(id|name|type)?",
    "smiles": ".*smiles.*",
    "node": f"{_THING}{_ID}?|id|txid",
    "time": "(event|tx|tran|transaction)?(time|timestamp|date|datetime|ts|step|day)|createdat",
    "label": "label|class|y|verdict|(is)?(fraud|fraudulent|sar|laundering|anomaly|illicit)",
}
_PLACEHOLDER = "YOUR_COLUMN"


def likely_header(role: str, headers: list[str]) -> str | None:
    """Return the first header that is a usual name for this role."""
    usual = re.compile(_USUAL_NAMES[role])
    return next(
        (name for name in headers if usual.fullmatch(re.sub(r"[\W_]", "", name.lower()))), None
    )


def draft_site_file(headers: dict[str, list[str]], known: dict[str, str], site: SiteFile) -> str:
    """Return advice for tables with these `headers`, of which the `known` ones have a kind."""
    guesses = {
        file: {role: name for role in _USUAL_NAMES if (name := likely_header(role, names))}
        for file, names in headers.items()
    }
    files = dict(known)
    for file, roles in guesses.items():
        kind = _kind_of(roles)
        if file not in files.values() and kind:
            files.setdefault("labels" if kind == "nodes" and kind in files else kind, file)
    if not files:
        files["edges"] = next(iter(headers))
    many = files.keys() - ROLES["nodes"].keys() or all(
        "graph" in guesses.get(file, {}) for file in files.values()
    )
    columns: dict[str, list[str]] = {}
    for kind, file in files.items():
        required, optional = ROLES["anomaly" if many else "nodes"][kind]
        for role in required + optional:
            name = guesses.get(file, {}).get(role, _PLACEHOLDER if role in required else role)
            if file in headers and name.lower() != role and role not in headers[file]:
                columns[role] = list(dict.fromkeys([*columns.get(role, []), name]))
    given = {str(role): names for role, names in site.columns.items()}
    keys: dict[str, Any] = site.model_copy(
        update={"files": files, "columns": columns | given}
    ).written()
    lines = [f"# {file}: {', '.join(names[:30])}" for file, names in headers.items()]
    draft = yaml.safe_dump(
        keys, default_flow_style=None, allow_unicode=True, sort_keys=False, width=200
    )
    lines = [" ".join(line.splitlines()) for line in lines] + draft.splitlines()
    title = f"A {SITE_FILE} to start from, guessed from the headers. Check each name:"
    return "\n".join([title, "", *(f"    {line}" for line in lines)])


def _kind_of(roles: dict[str, str]) -> str | None:
    if "smiles" in roles:
        return "molecules"
    if {"source", "target"} <= roles.keys():
        return "transactions" if "time" in roles else "edges"
    if {"graph", "event"} <= roles.keys():
        return "events"
    return "nodes" if "node" in roles else "labels" if "graph" in roles else None
