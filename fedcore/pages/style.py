"""The style sheet of every page. A color's class sets `--color`, which marks and keys use."""

_PALETTES = {
    "series": "#3b7dd8 #e8833a #2f9e77 #c8529b #8367c7 #c2a01e #35a7bd #a0664b #7a9c2e #d9576a",
    "cluster": "#14808a #7557c2 #b4650f #b03f72 #4d7c23 #2d5fa8 #8a5a44 #56657a",
    "heat": "#eef1f5 #fdeccb #fdd197 #fcab70 #f67e62",
}
# The classes of each palette's colors.
SERIES, CLUSTERS, HEAT = (
    [f"{kind}{index}" for index, _ in enumerate(colors.split())]
    for kind, colors in _PALETTES.items()
)
FAR = "far"  # a node of another site, whose score is not known here

STYLE = """
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --ink: #1b2330; --soft: #5d6879; --rule: #e2e6ec;
  --quiet: #aab4c3; --accent: #2f6fca; --good: #1c7d57; --warn: #a86206; --bad: #cf3a32;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #12161c; --card: #1b212a; --ink: #e5e9ef; --soft: #9ba7b8; --rule: #2d3643;
    --quiet: #5b6779; --accent: #6ba3f0; --good: #4cc295; --warn: #e5a546; --bad: #f0736b;
  }
}
* { box-sizing: border-box; print-color-adjust: exact; }
body {
  margin: 0; background: var(--page); color: var(--ink); overflow-wrap: break-word;
  font: 15px/1.5 system-ui, "Segoe UI", Roboto, "Liberation Sans", sans-serif;
}
main { max-width: 1140px; margin: auto; padding: 30px 20px; }
h1 { margin: 2px 0; font-size: 28px; line-height: 1.25; letter-spacing: -.01em; }
h2 { margin: 0; font-size: 18px; }
h3 { margin: 0 0 4px; font-size: 14px; }
p { margin: 2px 0 12px; color: var(--soft); }
code, pre, .graph, .cards li b { font-family: ui-monospace, Menlo, Consolas, monospace; }
code, pre { font-size: 13px; }
code, b { color: var(--ink); }
small, footer { color: var(--soft); font-size: 12.5px; font-weight: 400; }
footer { margin-top: 20px; text-align: center; }
summary, label { cursor: pointer; color: var(--accent); }
section > details > summary, label { margin: 8px 0; font-size: 13.5px; }
label { display: block; }
section, .tiles > div, .notice {
  background: var(--card); border: 1px solid var(--rule); border-radius: 10px;
}
section { margin-top: 14px; padding: 18px 20px; }
section > :last-child { margin-bottom: 0; }

.ink { --color: var(--ink); } .quiet { --color: var(--quiet); } .accent { --color: var(--accent); }
.good { --color: var(--good); } .warn { --color: var(--warn); } .bad { --color: var(--bad); }
.faint { --color: var(--rule); } .far { --color: #b9d3f5; }

.eyebrow { margin: 0; font-size: 13px; }
.badge {
  padding: 2px 9px; border-radius: 99px; font-size: 12px; font-weight: 600; white-space: nowrap;
  color: var(--color); background: color-mix(in srgb, var(--color) 13%, transparent);
}
.eyebrow .badge { margin-right: 6px; }
.notice { margin: 12px 0; padding: 12px 16px; border-left: 4px solid var(--color); }
.notice pre { margin: 6px 0; white-space: pre-wrap; }
.notice p { margin: 0; }
.tiles { display: flex; flex-wrap: wrap; gap: 12px; margin: 16px 0 0; }
.tiles > div { flex: 1 1 150px; padding: 12px 16px; }
.tiles dt { color: var(--soft); font-size: 13px; }
.tiles dd { margin: 0; font-size: 27px; font-weight: 650; line-height: 1.3; }
.tiles small { display: block; }
.columns { display: flex; flex-wrap: wrap; gap: 16px 28px; }
.columns > * { flex: 1 1 300px; min-width: 0; }
.columns > .wider { flex-basis: 500px; }

/* A shadow shows on the right while there is more to scroll to. */
.scroll {
  overflow-x: auto;
  background: linear-gradient(var(--card) 0 0) right / 16px no-repeat local,
    linear-gradient(to left, var(--rule), transparent) right / 14px no-repeat;
}
.scroll + p, .legend + .cards { margin-top: 12px; }
table { width: 100%; border-collapse: collapse; font-size: 13.5px; }
th, td { padding: 5px 18px 5px 0; text-align: left; vertical-align: baseline; }
tr > :last-child { padding-right: 0; }
thead th { color: var(--soft); font-size: 12.5px; font-weight: 500; }
tbody tr, tfoot tr { border-top: 1px solid var(--rule); }
#disclosure th:first-child { width: 15%; }
#disclosure tr > :nth-child(2) { width: 27%; }
tbody th, tfoot { font-weight: 600; }
bdi { overflow-wrap: anywhere; }
.scroll :is(th, td) > bdi { display: block; min-width: 7.5em; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.soft { color: var(--soft); }
.marked { background: color-mix(in srgb, var(--color) 11%, transparent); }
.settings { table-layout: fixed; }
.settings tr > :nth-child(-n + 2) { width: 24%; font-weight: 400; }
.unfold { position: absolute; opacity: 0; }
.unfold:focus-visible ~ label { text-decoration: underline; }
.unfold:checked ~ label { display: none; }
@media screen { .unfold:not(:checked) + div .folded { display: none; } }
.meter {
  display: inline-block; width: 64px; height: 7px; margin-left: 8px; border-radius: 4px;
  background: var(--rule); overflow: hidden;
}
.meter i { display: block; height: 100%; background: var(--accent); }

.legend { display: flex; flex-wrap: wrap; gap: 0 16px; margin: 6px 0 0; padding: 0; }
.legend li { display: flex; color: var(--soft); font-size: 12.5px; }
.legend li::before {
  content: ""; flex: none; width: 10px; height: 10px; margin: 4px 5px 0 0;
  border-radius: 3px; background: var(--color);
}
svg { display: block; width: 100%; }
svg text { fill: var(--soft); font-size: 11px; unicode-bidi: plaintext; }
.chart .label { fill: var(--ink); stroke: var(--card); stroke-width: 3px; paint-order: stroke; }
.chart { margin: auto; overflow: visible; }
.scroll > .chart { margin-block: 4px; }
.chart .grid { stroke: var(--rule); }
.chart .rule { stroke: var(--ink); stroke-dasharray: 4 3; }
.chart rect, .chart circle { fill: var(--color); }
.chart circle { stroke: var(--card); }
.chart .line {
  fill: none; stroke: var(--color); stroke-width: 1.2; opacity: .7;
  stroke-linecap: round; stroke-linejoin: round;
}
.chart .line.ink { stroke-width: 2.4; opacity: 1; }
.chart .line:hover { stroke-width: 3; opacity: 1; }

.timeline {
  display: grid; grid-template-columns: fit-content(38%) minmax(0, 1fr); gap: 5px 14px;
  align-items: center; font-size: 12.5px; line-height: 1.35;
}
.strip { display: flex; align-self: stretch; min-height: 22px; }
.strip span {
  display: grid; place-content: center; min-width: 0; overflow: hidden; white-space: nowrap;
  border-radius: 4px; background: var(--color); color: #fff; font-weight: 600;
  box-shadow: inset -1px 0 var(--card);
}
.strip .quiet { color: var(--ink); font-weight: 400; }
.strip .faint, .strip .blank { color: var(--soft); font-weight: 400; }
.strip .blank { background: none; overflow: visible; }

.cards { display: grid; grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)); gap: 14px; }
.cards article {
  padding: 12px 14px; border: 1px solid var(--rule); border-radius: 8px; font-size: 13px;
  content-visibility: auto; contain-intrinsic-size: auto 420px; break-inside: avoid;
}
.cards h3 { margin: 0; }
.cards header { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 2px 8px; }
.cards p { margin: 0; }
.cards ol { margin: 4px 0 0; padding-left: 20px; color: var(--soft); }
.graph { margin: 6px 0; border-radius: 6px; background: #fff; }
.graph path { stroke: #a3aebe; fill: none; }
.graph .between { stroke: #cf3a32; stroke-width: 2; }
.graph circle { fill: var(--color); stroke: #8d99ab; stroke-width: .7; }
.graph .named { stroke: #1b2330; stroke-width: 1.8; }
.graph text {
  fill: #1b2330; font-size: inherit; text-anchor: middle; dominant-baseline: central;
  pointer-events: none;
}

@media screen and (max-width: 600px) {
  main { padding: 16px 10px; }
  section { padding: 14px 12px; }
  h1, .tiles dd { font-size: 21px; }
  th, td { padding-right: 10px; }
  thead .number { white-space: normal; }
  .meter, #disclosure thead { display: none; }
  .chart text { font-size: 13px; }
  .cards { grid-template-columns: minmax(0, 1fr); }
  /* Tables of sentences become lists. */
  :is(#disclosure, .settings) tr { display: block; padding: 6px 0; }
  :is(#disclosure, .settings) tr > * { display: block; width: auto !important; padding: 0; }
  #disclosure td:nth-child(2)::before { content: "Read by "; }
  #disclosure td:nth-child(2) { color: var(--soft); }
}
""" + "".join(
    f".{kind}{index} {{ --color: {color}; }}\n"
    for kind, colors in _PALETTES.items()
    for index, color in enumerate(colors.split())
)
