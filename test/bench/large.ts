// npm run bench:large. The figures go to standard output, and the progress to standard error.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { dump } from "js-yaml";
import { ROOT } from "../../packaging/bundle.ts";
import { fixed, inTurn, medianOf, printTable, spreadOf, verdict } from "./figures.ts";
import { podList, troubledReport } from "./large-samples.ts";

const ROUNDS = 5;
const [FEW, MANY] = [1000, 10_000];
const REPORT_SECONDS = 3;
const PLAN_MIB = 400;

/** The peak is not getrusage's, which would begin at the size of the process that started the program. */
const TELL_USAGE = `import { readFileSync, writeSync } from "node:fs";
process.on("exit", () => {
  const [, kib] = /VmHWM:\\s*(\\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  const { user, system } = process.cpuUsage();
  writeSync(3, JSON.stringify({ mib: kib / 1024, cpuSeconds: (user + system) / 1e6 }));
});`;

const indented = (count) => dump(podList(count), { noRefs: true });
const FILES = {
  "report.json": (count) => JSON.stringify(troubledReport(count), undefined, 2),
  "kubectl.yaml": (count) => dump(podList(count), { noRefs: true, noArrayIndent: true }),
  "indented.yaml": indented,
  "bom-crlf.yaml": (count) => `\ufeff# Saved — with a comment\n---\n${indented(count)}`.replaceAll("\n", "\r\n"),
  "kubectl.json": (count) => JSON.stringify(podList(count), undefined, 4),
};

const CASES = [
  ...["text", "json", "yaml", "html", "markdown"].map((format) => ({
    file: "report.json",
    words: ["report", "-o", format],
    judge: (rounds) => verdict(medianOf(rounds, "seconds") < REPORT_SECONDS, `under ${REPORT_SECONDS} s`),
  })),
  ...["kubectl.yaml", "indented.yaml", "bom-crlf.yaml", "kubectl.json"].map((file) => ({
    file,
    words: ["plan", "--config", "/dev/null", "--pods"],
    judge: (rounds) => verdict(medianOf(rounds, "mib") < PLAN_MIB, `under ${PLAN_MIB} MiB`),
  })),
];

const folder = mkdtempSync(join(tmpdir(), "ksa-large-"));
const pathOf = (file, count) => join(folder, `${count}-${file}`);
const titleOf = ({ words, file }) => (words[0] === "plan" ? `plan --pods ${file}` : words.join(" "));

/** From the program's start to its end. Throws unless it has printed every pod. */
function run({ words, file }, count) {
  const node = ["--import", `data:text/javascript,${encodeURIComponent(TELL_USAGE)}`, join(ROOT, "dist/app/main.mjs")];
  const options = { stdio: ["ignore", "pipe", "inherit", "pipe"], maxBuffer: Infinity, timeout: 300_000 };
  const startMs = performance.now();
  const { status, output, error } = spawnSync(process.execPath, [...node, ...words, pathOf(file, count)], options);
  const seconds = (performance.now() - startMs) / 1000;
  const printed = new Set(String(output?.[1]).match(/7d9f8b6c5d-[b-k]{5}/g)).size;
  if (status !== 0 || printed !== count)
    throw new Error(`${words.join(" ")} ${file} exited ${status}, with ${printed} of ${count} pods`, { cause: error });
  return { seconds, ...JSON.parse(output[3]) };
}

try {
  for (const [file, make] of Object.entries(FILES)) {
    for (const count of [FEW, MANY]) writeFileSync(pathOf(file, count), make(count));
  }
  const byTitle = new Map(CASES.map((one) => [titleOf(one), one]));
  const results = await inTurn([...byTitle.keys()], ROUNDS, (title) => {
    const [few, many] = [FEW, MANY].map((count) => run(byTitle.get(title), count));
    return { ...many, fewSeconds: few.seconds, growth: many.seconds / few.seconds };
  });
  console.log(
    `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, load ${fixed(loadavg()[0], 1)}\n` +
      `${MANY} pods: the median of ${ROUNDS} rounds, and their range. Linear growth takes at most ${MANY / FEW} times as long.`,
  );
  printTable(
    [
      "Command",
      "Input, MB",
      "Seconds",
      "CPU seconds",
      "Peak RSS, MiB",
      `Seconds for ${FEW}`,
      "Times as long",
      "Target",
    ],
    [...byTitle].map(([title, { file, judge }]) => [
      title,
      fixed(statSync(pathOf(file, MANY)).size / 1e6, 1),
      spreadOf(results[title], "seconds"),
      spreadOf(results[title], "cpuSeconds"),
      spreadOf(results[title], "mib", 0),
      spreadOf(results[title], "fewSeconds"),
      spreadOf(results[title], "growth", 1),
      judge(results[title]),
    ]),
  );
} finally {
  rmSync(folder, { recursive: true, force: true });
}
