/** The power cut's timeline as lanes of bars, a group of lanes for each node. It knows only what the lab saw. */
import { conditionOf } from "./timeline.ts";

export const STATES = {
  up: { legend: "running", glyph: "─", colour: "#b6d4f2" },
  stopping: { legend: "stopping", glyph: "█", colour: "#0b5cad" },
  held: { legend: "host held by the agent", glyph: "▒", colour: "#d4a72c" },
  cordoned: { legend: "up, still cordoned", glyph: "░", colour: "#afb8c1" },
};

/** The state that each entry begins; null ends a bar. */
const OF_CONTAINER = { START: "up", SIGTERM: "stopping", GONE: null };
const OF_HOST = { BOOT: "cordoned", SHUTDOWN: "held", UNLOCKED: "stopping", OFF: null };

/** In the order in which they are to stop. */
const APPS = ["batch", "web", "writer", "ledger", "cni", "kube-apiserver", "etcd"];

function barsOf(changes, { fromMs, untilMs }) {
  return changes
    .map(({ atMs, state }, index) => ({
      state,
      from: (Math.max(atMs, fromMs) - fromMs) / 1000,
      until: (Math.min(changes[index + 1]?.atMs ?? Infinity, untilMs) - fromMs) / 1000,
    }))
    .filter(({ state, from, until }) => state && until > from);
}

function hostChanges(entries) {
  const changes = [];
  for (const { atMs, kind, what, object } of entries) {
    const isInService =
      kind === "node" && !object.spec.unschedulable && conditionOf(object, "Ready")?.status === "True";
    if (kind === "host" && what in OF_HOST) {
      // The last lock also goes when an agent restarts.
      if (what !== "UNLOCKED" || changes.at(-1).state === "held") changes.push({ atMs, state: OF_HOST[what] });
    } else if (isInService && changes.at(-1)?.state === "cordoned") changes.push({ atMs, state: "up" });
  }
  return changes;
}

/** Several pods of one app share a lane, which lasts while any of them runs. */
function appChanges(entries, app) {
  const states = new Map();
  const own = entries.filter(
    ({ kind, name, what }) => kind === "container" && name.startsWith(`${app}-`) && what in OF_CONTAINER,
  );
  return own.map(({ atMs, uid, what }) => {
    const now = [...states.set(uid, OF_CONTAINER[what]).values()];
    return { atMs, state: ["stopping", "up"].find((state) => now.includes(state)) };
  });
}

/** Each panel is a stretch of time with a scale of its own: `{ title, fromMs, untilMs }`. */
export function chartOf(entries, nodeNames, panels) {
  const lane = (label, changes) => ({ label, bars: panels.map((panel) => barsOf(changes, panel)) });
  const groups = nodeNames.map((name) => {
    const own = entries.filter(({ node }) => node === name);
    const apps = APPS.map((app) => lane(app, appChanges(own, app))).filter(({ bars }) => bars.flat().length > 0);
    return [lane(name, hostChanges(own)), ...apps];
  });
  return {
    panels: panels.map(({ title, fromMs, untilMs }) => ({ title, seconds: (untilMs - fromMs) / 1000 })),
    groups,
  };
}

function ticksOf(seconds) {
  const step = [1, 2, 5, 10, 20, 30, 60].find((size) => seconds / size <= 6) ?? 120;
  return Array.from({ length: Math.ceil(seconds / step) }, (_, index) => index * step);
}

const COLUMNS = [56, 40];

export function drawText({ panels, groups }) {
  const row = (label, cells) =>
    [label.padEnd(16), ...cells.map((cell, panel) => cell.padEnd(COLUMNS[panel]))].join(" │ ").trimEnd();
  const columnOf = (panel, seconds) => Math.round((seconds / panels[panel].seconds) * COLUMNS[panel]);
  const paint = (bars, panel) => {
    const cells = Array(COLUMNS[panel]).fill(" ");
    for (const { state, from, until } of bars) {
      const first = Math.min(columnOf(panel, from), COLUMNS[panel] - 1);
      cells.fill(STATES[state].glyph, first, Math.max(first + 1, columnOf(panel, until)));
    }
    return cells.join("");
  };
  const axis = ({ seconds }, panel) =>
    ticksOf(seconds)
      .reduce((line, tick) => `${line.padEnd(columnOf(panel, tick))}${tick}s`, "")
      .slice(0, COLUMNS[panel]);
  return [
    row(
      "",
      panels.map(({ title }) => title),
    ),
    row("", panels.map(axis)),
    ...groups.flatMap((lanes) =>
      lanes.map(({ label, bars }, index) => row(index ? `  ${label}` : label, bars.map(paint))),
    ),
    "",
    Object.values(STATES)
      .map(({ glyph, legend }) => `${glyph.repeat(2)} ${legend}`)
      .join("   "),
  ].join("\n");
}

const [WIDTH, TOP, LANE, GAP] = [820, 64, 18, 10];
const FRAMES = [
  { left: 140, width: 380 },
  { left: 550, width: 250 },
];

export function drawSvg({ panels, groups }, title) {
  const xOf = (panel, seconds) => FRAMES[panel].left + (seconds / panels[panel].seconds) * FRAMES[panel].width;
  const text = (x, y, words, style = "") => `<text x="${x.toFixed(1)}" y="${y}"${style}>${words}</text>`;
  const bar = (x, y, width, state) =>
    `<rect x="${x.toFixed(1)}" y="${y}" width="${Math.max(width, 1).toFixed(1)}" height="12" fill="${STATES[state].colour}"/>`;
  const BOLD = ' font-weight="bold"';

  const lanes = groups
    .flatMap((group, number) => group.map((lane, index) => ({ ...lane, number, isHost: index === 0 })))
    .map((lane, index) => ({ ...lane, y: TOP + index * LANE + lane.number * GAP }));
  const bottom = lanes.at(-1).y + LANE;
  const height = bottom + 56;
  const parts = [
    `<title>${title}</title>`,
    `<rect x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="8" fill="#fff" stroke="#d1d9e0"/>`,
    text(20, 28, title, `${BOLD} font-size="15"`),
    ...panels.flatMap(({ title, seconds }, panel) => [
      text(xOf(panel, 0), TOP - 12, title),
      ...ticksOf(seconds).flatMap((tick) => [
        `<path d="M${xOf(panel, tick).toFixed(1)} ${TOP - 4}V${bottom}" stroke="#d1d9e0"/>`,
        text(xOf(panel, tick), bottom + 14, `${tick} s`, ' text-anchor="middle"'),
      ]),
    ]),
    ...lanes.flatMap(({ label, bars, y, isHost }) => [
      text(isHost ? 20 : 32, y + 11, label, isHost ? BOLD : ""),
      ...bars.flatMap((ofPanel, panel) =>
        ofPanel.map(({ state, from, until }) => bar(xOf(panel, from), y, xOf(panel, until) - xOf(panel, from), state)),
      ),
    ]),
    ...Object.entries(STATES).flatMap(([state, { legend }], index) => {
      const x = [140, 250, 360, 550][index];
      return [bar(x, bottom + 30, 20, state), text(x + 26, bottom + 41, legend)];
    }),
  ];
  const size = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`;
  const font = 'font-family="sans-serif" font-size="13" fill="#1f2328"';
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img" ${font}>\n  ${parts.join("\n  ")}\n</svg>\n`;
}
