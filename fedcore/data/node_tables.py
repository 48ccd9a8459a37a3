"""Build a `GraphPart`, for `task=nodes`, from a folder's tables."""

import numpy as np

from fedcore.arrays import BoolArray, IntArray
from fedcore.data.cells import Cells, Table, as_objects, first_rows, number_ids, plain
from fedcore.data.edge_tables import read_edges, settle_edges
from fedcore.data.far_ends import complete_nodes, locate_ends, names_sites
from fedcore.data.features import read_features
from fedcore.data.forms import UNIT_SEPARATOR, Categories, GraphPart
from fedcore.data.labels import declared_classes, read_classes, read_node_split
from fedcore.data.leakage import leaking_columns
from fedcore.data.marks import gather_marks
from fedcore.data.problems import counted, listed, shown
from fedcore.data.source import OpenFolder
from fedcore.data.spellings import class_key


def build_graph_part(source: OpenFolder) -> GraphPart:
    """Check the tables against each other, and raise every problem found."""
    complete_nodes(source)
    nodes, findings = source.tables["nodes"], source.findings
    if not len(nodes):
        findings.problem(f"{nodes.file} has no rows below its header. List the site's nodes.")
        raise findings.error()
    ids, node_of_row = number_ids(nodes["node"])
    rows, repeated = first_rows(node_of_row)
    nodes["node"].refuse(repeated, "listed twice", "Give each node one row.", findings)

    def locate(table: Table) -> IntArray:
        found = table["node"].positions_in(ids)
        remedy = f"Add it to {nodes.file}, or delete the row."
        table["node"].refuse(found < 0, "no such node", remedy, findings)
        return found

    features = read_features(source, rows, np.zeros(len(ids), dtype=np.int64), locate)
    ends, touches, far_names = locate_ends(source, ids)
    table = source.edges.keep(touches)
    edges = read_edges(source, table, ends, np.broadcast_to(0, len(table)))
    marks = gather_marks(source, nodes, rows, ids)
    if marks.label is None:
        labels, positive = _labels_of_edges(source, table, ends, len(ids))
    else:
        labels = read_classes(source, marks.label)
        positive = _named_positive(source, labels)
        if "label" in table:
            findings.notice(f"{table['label'].place}: ignored, as the nodes have labels.")
        if len(labels.values) == 1 and source.model is None and not positive:
            _question_single_class(source, marks.label, labels.codes >= 0, alone=not len(far_names))
    node_ids = as_objects(ids)
    split = read_node_split(source, marks.split, node_ids, labels.codes)
    findings.raise_problems()
    edge_index, edges = settle_edges(edges, ends, len(ids) + len(far_names), table.file, findings)
    for name in [] if source.model else leaking_columns(features, edges, labels.codes):
        findings.notice(
            f"The column {shown(name)} gives the label away: by itself it singles out much of a "
            "class. If it is known only after the label is, list it under `ignore:` in "
            "site.yaml, or the model will fail on new nodes."
        )
    return GraphPart(
        node_ids=node_ids,
        node_names=plain(source.name) + UNIT_SEPARATOR + node_ids
        if names_sites(table)
        else node_ids,
        far_names=as_objects(far_names),
        edge_index=edge_index,
        features=features,
        split=split,
        labels=labels,
        edges=edges,
        positive=positive,
    )


def _named_positive(source: OpenFolder, labels: Categories) -> str | None:
    """Return the class that site.yaml names as `positive:`, as the labels spell it."""
    if source.site.positive is None:
        return None
    named, classes = plain(source.site.positive), list(labels.values)
    alike = [name for name in classes if class_key(name) == class_key(named)]
    if not alike and source.site.classes:
        source.findings.problem(
            f"site.yaml: `positive:` is {shown(named)}, but the classes are {listed(classes)}."
        )
    elif not alike and classes and source.model is None:
        source.findings.notice(f"No node here has the positive class {shown(named)}.")
    return named if named in classes or not alike else alike[0]


def _labels_of_edges(
    source: OpenFolder, table: Table, ends: IntArray, nodes: int
) -> tuple[Categories, str | None]:
    """A node is positive if an edge of it is, and else has the class of its other edges."""
    codes, findings = np.full(nodes, -1), source.findings
    unlabelled = Categories(codes, np.array(declared_classes(source), dtype=object))
    is_meant = source.structure == "transactions" or source.site.positive is not None
    if "label" not in table or not is_meant:
        if "label" in table:
            findings.notice(
                f"{table['label'].place}: ignored, as it is never a feature. To label the nodes "
                "at its ends, name the class to alert on as `positive:` in site.yaml."
            )
        if source.model is None:
            findings.notice(
                f"{source.tables['nodes'].file} has no column 'label', so this site learns from "
                "the others alone. If it has another name, give it in site.yaml: "
                "`columns: {label: YOUR_NAME}`."
            )
        return unlabelled, _named_positive(source, unlabelled)
    labels = read_classes(source, table["label"])
    positive = _named_positive(source, labels) or _evident_positive(labels)
    classes = list(labels.values)
    if len(set(classes) - {positive}) > 1 and source.model is None:
        findings.problem(
            f"{table['label'].place}: it holds {listed(classes)}. Labels on edges need two "
            "classes. In site.yaml, list them under `classes:`, and name one as `positive:`."
        )
    for code in sorted(range(len(classes)), key=lambda code: classes[code] == positive):
        touched = ends[:, labels.codes == code]
        codes[touched[touched < nodes]] = code
    count = int(np.count_nonzero(codes == classes.index(positive))) if positive in classes else 0
    findings.notice(
        f"Labels are on {source.structure} only, so this site's {counted(count, 'node')} at either "
        f"end of a positive one{f' ({shown(positive)})' if positive else ''} count as positive, "
        "and those at other labelled ones as negative."
    )
    return Categories(codes, labels.values), positive


def _evident_positive(labels: Categories) -> str | None:
    """Return the class that is 1 or true, else the rarer of two."""
    keys = list(map(class_key, labels.values))
    if "1" in keys and set(keys) <= {"-1", "0", "1"}:
        return str(labels.values[keys.index("1")])
    sizes = np.bincount(labels.codes[labels.codes >= 0], minlength=len(keys))
    return str(labels.values[sizes.argmin()]) if len(keys) == 2 and np.ptp(sizes) else None


def _question_single_class(
    source: OpenFolder, cells: Cells, labelled: BoolArray, *, alone: bool
) -> None:
    """A site may lack a class. But a fully labelled graph by itself is likely all there is."""
    if alone and labelled.all():
        remedy = (
            "Label nodes of a second class. If other sites hold it, list all classes under "
            "`classes:` in site.yaml. If only the positives are labelled, name them as `positive:`."
        )
        cells.refuse(labelled, "only one class", remedy, source.findings)
    else:
        what = (
            "only one class, so site.yaml must name it as `positive:`, or other sites hold another"
        )
        cells.mention(labelled, what, source.findings)
