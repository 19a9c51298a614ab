import { seconds } from "../../text/words.ts";
import { type Markup, markup } from "./markup.ts";
import { type Lane, ticksMs, type Timeline } from "./timeline.ts";

const MOST_TICKS = 8;
const THINNEST_BAR_PERCENT = 0.4;

/** Positions are SVG attributes in percent: the page's policy allows no style attribute, and the text is not stretched. */
export function chartMarkup(timeline: Timeline): Markup {
  const share = (ms: number): number => (ms / timeline.spanMs) * 100;
  const at = (ms: number): string => `${share(ms).toFixed(2)}%`;
  const ticks = ticksMs(timeline, MOST_TICKS);
  const grid = ticks.map((ms) => markup`<line x1="${at(ms)}" x2="${at(ms)}" y2="100%"/>`);
  const axis = ticks.map((ms) => markup`<text x="${at(ms)}" y="75%">${seconds(ms)}</text>`);

  const bar = ({ shape, startMs, endMs }: Lane): Markup => {
    const width = `${Math.max(THINNEST_BAR_PERCENT, share(endMs - startMs)).toFixed(2)}%`;
    const [y, height] = shape === "stage" ? [-2, 4] : [-6, 12];
    const body = markup`<rect x="${at(startMs)}" width="${width}" y="${y}" height="${height}" rx="2"/>`;
    if (shape !== "moment") return body;
    const dots = [...new Set([startMs, endMs])].map((ms) => markup`<circle cx="${at(ms)}" r="4"/>`);
    return markup`${endMs > startMs && body}${dots}`;
  };
  const lanes = timeline.lanes.map((lane) => {
    const classes = ["lane", lane.shape, lane.tone, lane.nested && "nested"].filter(Boolean).join(" ");
    return markup`<div class="${classes}"><span class="label">${lane.label}</span>
<svg aria-hidden="true">${grid}<svg y="50%">${bar(lane)}</svg></svg><span class="note">${lane.note}</span></div>
`;
  });
  return markup`<div class="chart">
<div class="lane axis"><span></span><svg aria-hidden="true">${axis}</svg></div>
${lanes}</div>`;
}
