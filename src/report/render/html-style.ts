/** Bars are SVG shapes, not backgrounds, because a browser prints no backgrounds. */
export const STYLESHEET = `
:root {
  color-scheme: light dark;
  --page: #fff; --ink: #1c2128; --faint: #59636e; --rule: #d8dee4; --tint: #f4f6f8;
  --bar: #3b74c4; --good: #176f35; --warn: #8a5a00; --bad: #c4222e; --warn-bar: #d99a1b;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #12161c; --ink: #e4e9ef; --faint: #9aa5b1; --rule: #323a45; --tint: #1b212a;
    --bar: #5b95e6; --good: #56c776; --warn: #e3b341; --bad: #ff7b72;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 68rem; margin: 0 auto; padding: 1.5rem 1.25rem 3rem;
  background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
}
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 1.6rem 0 0.5rem; font-size: 1.1rem; break-after: avoid; }
h1, dd, li { overflow-wrap: anywhere; }
p { margin: 0.3rem 0 0; }
a { color: inherit; }
pre { margin: 0.3rem 0 0.6rem; padding: 0.3rem 0.7rem; background: var(--tint); white-space: pre-wrap; overflow-wrap: anywhere; }
.good { color: var(--good); }
.warn { color: var(--warn); }
.bad { color: var(--bad); }
.outcome {
  display: inline-block; padding: 0 0.6em; border: 2px solid; border-radius: 1em;
  font-size: 1rem; vertical-align: 0.2em;
}

dl { margin: 1rem 0 0; columns: 26rem; font-size: 0.9rem; }
dl div { display: grid; grid-template-columns: 5.2rem 1fr; break-inside: avoid; }
dt { color: var(--faint); }
dd { margin: 0; }

ul { margin: 0; padding: 0; list-style: none; font-size: 0.9rem; }
li { margin-top: 0.3rem; padding: 0.3rem 0.7rem; border-left: 4px solid; background: var(--tint); break-inside: avoid; }
li span { color: var(--ink); }

.chart, table { font-size: 0.85rem; font-variant-numeric: tabular-nums; }
.lane {
  display: grid; grid-template-columns: minmax(0, 36%) 1fr 7rem; column-gap: 0.7rem;
  align-items: center; break-inside: avoid;
}
.lane:hover, tbody tr:hover { background: var(--tint); }
.lane .label { overflow-wrap: anywhere; }
.lane.nested .label { padding-left: 1rem; }
.lane .note { white-space: nowrap; }
.lane svg { overflow: visible; }
.lane > svg { width: 100%; height: 100%; min-height: 1.4rem; contain: size; }
.lane line { stroke: var(--rule); }
.lane rect { fill: var(--bar); }
.lane.warn rect { fill: var(--warn-bar); }
.lane.bad rect { fill: var(--bad); }
.lane.bad, tr.bad th, td.bad, td.warn { font-weight: 600; }
.lane.stage { border-top: 1px solid var(--rule); }
.lane.stage .label { font-weight: 600; }
.lane.stage rect { fill: var(--faint); }
.lane.stage.warn rect { fill: var(--warn-bar); }
.lane.open rect { fill-opacity: 0.25; stroke: var(--bad); stroke-dasharray: 4 3; }
.lane.moment rect { fill-opacity: 0.25; }
.lane circle { fill: var(--ink); }
.lane.axis { position: sticky; top: 0; z-index: 1; background: var(--page); }
.lane.axis text { fill: var(--faint); text-anchor: middle; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.25rem 0.6rem; border-top: 1px solid var(--rule); text-align: left; vertical-align: top; }
th:first-child { padding-left: 0; }
thead th { border-top: 0; color: var(--faint); font-weight: 600; }
thead th, td { white-space: nowrap; }
tbody th { font-weight: inherit; }
tbody th, td.foreign { min-width: 11rem; white-space: normal; overflow-wrap: anywhere; }
td { color: var(--ink); }
tr { break-inside: avoid; }
tr.nested > * { padding-top: 0; border-top: 0; }
tr.nested th { padding-left: 1rem; color: var(--faint); }
tr:target { background: var(--tint); outline: 2px solid var(--bar); outline-offset: -2px; scroll-margin: 30vh; }
.number { text-align: right; }
@media screen and (min-width: 60rem) {
  .number + :not(.number) { padding-left: 2rem; }
}

@media screen and (max-width: 40rem) {
  body { padding-inline: 0.9rem; }
  h1 { font-size: 1.3rem; }
  .lane { grid-template-columns: 1fr auto; }
  .lane > svg { grid-area: 2 / 1 / 3 / 3; min-height: 1.1rem; }
  .lane.axis svg { margin-bottom: 0.2rem; }
  .lane.axis text:first-child { text-anchor: start; }
  .chart { overflow-x: clip; }
  tr > :first-child { position: sticky; left: 0; min-width: 9rem; background: var(--page); }
}
@media print {
  :root { color-scheme: light; }
  body { max-width: none; padding: 0; }
  .chart, table { font-size: 8.5pt; }
  .lane.axis { position: static; }
  .scroll { overflow: visible; }
  th, td { padding-inline: 0.35rem; }
}
`;
