import { createHash } from "node:crypto";
import type { ConcernView } from "./concerns.ts";
import type { HookView } from "./hooks.ts";
import { chartMarkup } from "./html-chart.ts";
import { STYLESHEET } from "./html-style.ts";
import { type Markup, markup } from "./markup.ts";
import type { Row, Table } from "./parts.ts";
import { type Fact, NO_CONCERNS, type Shown, viewOf } from "./view.ts";

const STYLE_HASH = createHash("sha256").update(STYLESHEET).digest("base64");
const POLICY = `default-src 'none'; style-src 'sha256-${STYLE_HASH}'; base-uri 'none'; form-action 'none'`;

/** One page that runs nothing and fetches nothing. */
export function renderHtml(shown: Shown): string[] {
  const { kind, node, outcome, why, summary, facts, concerns, timeline, pods, volumes, hooks } = viewOf(shown);
  const rowsByPod = firstRows(pods);
  const problems = markup`<ul>\n${concerns.map((concern) => concernItem(concern, rowsByPod))}</ul>`;
  const page = markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${{ source: POLICY }}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${kind} of ${node}: ${outcome.text}${why}</title>
<style>${{ source: STYLESHEET }}</style>
</head>
<body>
<h1>${kind} of ${node} <span class="outcome ${outcome.tone}">${outcome.text}${why}</span></h1>
<p>${summary}</p>
<dl>
${facts.map(factItem)}</dl>
${section("Problems", concerns.length > 0 ? problems : markup`<p>${NO_CONCERNS}</p>`)}
${timeline.lanes.length > 0 && section("Timeline", chartMarkup(timeline))}
${pods.rows.length > 0 && section("Pods", tableMarkup(pods, "pod"))}
${volumes.rows.length > 0 && section("Volumes", tableMarkup(volumes, "volume"))}${hooks.length > 0 && markup`\n${section("Hooks", markup`${hooks.map(hookMarkup)}`)}`}
</body>
</html>`;
  return page.source.split("\n");
}

function section(title: string, body: Markup): Markup {
  return markup`<h2>${title}</h2>\n${body}`;
}

function factItem({ label, value }: Fact): Markup {
  return markup`<div><dt>${label}</dt><dd class="${value.tone}">${value.text}</dd></div>\n`;
}

/** A pod that was replaced under its own name has several rows. */
function firstRows({ rows }: Table): Map<string | undefined, number> {
  return new Map(rows.map(({ pod }, index) => [pod, index] as const).reverse());
}

function concernItem(concern: ConcernView, rowsByPod: ReadonlyMap<string | undefined, number>): Markup {
  const { tone, title, pod, count, message, lists, advice } = concern;
  const linked = (name: string): Markup => {
    const index = rowsByPod.get(name);
    return index === undefined ? markup`${name}` : markup`<a href="#pod-${index}">${name}</a>`;
  };
  const lead = markup`${pod !== undefined && markup`${linked(pod)}: `}${count && `${count}: `}`;
  const listed = lists.map(
    ({ label, names }) => markup`<br>${label}: ${names.map((name, at) => markup`${at > 0 && ", "}${linked(name)}`)}`,
  );
  const text = markup`${lead}${message}${listed}${advice && markup`<br>${advice}`}`;
  return markup`<li class="${tone}"><b>${title}</b> <span>${text}</span></li>\n`;
}

function hookMarkup({ name, when, result, output }: HookView): Markup {
  const written = output.length > 0 && markup`<pre>${output.map((line) => markup`${line}\n`)}</pre>\n`;
  return markup`<p><b>${name}</b> (${when}): <span class="${result.tone}">${result.text}</span></p>\n${written}`;
}

function tableMarkup({ columns, rows }: Table, idPrefix: string): Markup {
  const alignment = (at: number): string | undefined => (columns[at]?.alignRight ? "number" : undefined);
  const classes = (...names: readonly (string | false | undefined)[]): Markup | false =>
    names.some(Boolean) && markup` class="${names.filter(Boolean).join(" ")}"`;
  const rowMarkup = ({ cells, tone, nested }: Row, index: number): Markup => {
    const content = cells.map((cell, at) =>
      at === 0
        ? markup`<th scope="row">${cell.text}</th>`
        : markup`<td${classes(cell.tone, alignment(at), cell.foreign && "foreign")}>${cell.text}</td>`,
    );
    return markup`<tr id="${idPrefix}-${index}"${classes(tone, nested && "nested")}>${content}</tr>\n`;
  };
  const titles = columns.map(({ title }, at) => markup`<th scope="col"${classes(alignment(at))}>${title}</th>`);
  return markup`<div class="scroll"><table>
<thead><tr>${titles}</tr></thead>
<tbody>
${rows.map(rowMarkup)}</tbody>
</table></div>`;
}
