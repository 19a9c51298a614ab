import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { gatherEvidence } from "../../../src/doctor/evidence.ts";
import { parseReadings } from "../../../src/doctor/ups/upsc.ts";
import { LEASE_PAGE_SIZE } from "../../../src/model/leases.ts";
import { failing, fakeHost, findingOf, refused } from "./fakes.ts";

const UPSMON = "/etc/nut/upsmon.conf";
const AGENT = "/usr/bin/kubelet-shutdown-agent";
const DECLARATION = "/run/kubelet-shutdown-agent/poweroff.yaml";
const GOOD = `${AGENT} poweroff --cluster --within 60s`;
const READINGS = { "battery.charge": 100, "battery.runtime": 1800, "battery.runtime.low": 300 };
const listing = (readings) =>
  Object.entries(readings)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}: ${value}\n`)
    .join("");

/** `command` goes between SHUTDOWNCMD's quotes. */
function nut({
  command = GOOD,
  role = "secondary",
  server = "nas",
  more = "",
  readings,
  clients = 3,
  ...changes
} = {}) {
  const text = `MONITOR ups@${server} 1 watcher hunter2 ${role}\nSHUTDOWNCMD "${command}"\n${more}`;
  const upsc = async (flag) => (flag === "-c" ? "10.0.0.1\n".repeat(clients) : listing({ ...READINGS, ...readings }));
  return { upsc, ...changes, files: { [UPSMON]: text, [AGENT]: "", ...changes.files } };
}

const apcupsd = (script, conf = "MINUTES 3\n", changes = {}) => ({
  files: { "/etc/apcupsd/apcupsd.conf": conf, "/etc/apcupsd/doshutdown": script, [AGENT]: "" },
  ...changes,
});

function lease(name, budgetMs, renewedAtMs = 0) {
  const annotations = budgetMs ? { "kubelet-shutdown-agent/note": JSON.stringify({ budgetMs }) } : {};
  return { metadata: { name, annotations }, spec: { renewTime: new Date(renewedAtMs).toISOString() } };
}

const noReaderRole = { answer: ({ path }) => (path.endsWith("/leases") ? Promise.reject(refused(403)) : undefined) };
const inPod = { probes: { pod: { uid: "agent" } } };

function cases(id, table) {
  describe(id, () => {
    test.each(table)("%s", async (_, changes, result, ...parts) => {
      const finding = await findingOf(id, changes);
      for (const part of parts) expect(`${finding.message}\n${finding.fix}`).toContain(part);
      expect([finding.result, JSON.stringify(finding).includes("hunter2")]).toEqual([result, false]);
    });
  });
}

const running = (command, changes?) => nut({ command, ...changes });
cases("nut", [
  ["the documented line", nut(), "pass", "whole cluster within 60s"],
  ["by its name alone", running("kubelet-shutdown-agent poweroff --reason 'on battery'"), "pass", "this node alone"],
  ["with a stand-in", running(`${GOOD} || systemctl poweroff -i`), "pass", "whole cluster"],
  ["a reason from the shell", running(`${GOOD} --reason $HOSTNAME`), "pass"],
  ["a time from the shell", running(`${AGENT} poweroff --within $LEFT`), "warn", "cannot judge"],
  ["another command first", running(`${AGENT} report; ${GOOD}`), "pass"],
  ...["poweroff --clutser", "poweroff --within 60", "powerof", "shutdown", "poweroff --node-name hunter2"].map(
    (args) => [args, running(`${AGENT} ${args}`), "fail", "would exit 2"],
  ),
  ["a dry run left in", running(`${GOOD} --dry-run`), "fail", `  SHUTDOWNCMD "${GOOD}"`],
  ["a reboot", running(`${GOOD} --reboot`), "warn", "boots again"],
  ["no quotes", nut({ more: `SHUTDOWNCMD ${GOOD}` }), "fail", "only the first word"],
  ["quotes within quotes", running(`${GOOD} --reason "power cut"`), "fail", "use single ones"],
  ["a wrong path", running(GOOD.replace("/bin/", "/sbin/")), "fail", "no such program"],
  [
    "a host with only the DaemonSet",
    { ...nut(), ...inPod, files: { [UPSMON]: nut().files[UPSMON] } },
    "fail",
    "echo '{",
  ],
  ["upsmon is stopped", nut({ down: ["nut-monitor.service"] }), "warn", "does not run"],
  [
    "as Windows saves it",
    { files: { [UPSMON]: `\ufeffSHUTDOWNCMD "${GOOD}"\r\n`, [AGENT]: "" } },
    "pass",
    "within 60s",
  ],
  ["the package's own files", { files: { [UPSMON]: "SHUTDOWNCMD halt", "/etc/nut/nut.conf": "MODE=none\n" } }, "skip"],
  ...[
    ["echo '{cluster: true, within: 45s}'", "pass", "whole cluster within 45s"],
    ["printf 'cluster: true\\\\nwithin: 45s\\\\n'", "pass", "whole cluster within 45s"],
    ["printf '%s\\\\n' 'cluster: true' 'within: 45s'", "pass", "whole cluster within 45s"],
    ["printf 'cluster: true\\nwithin: 45s'", "fail", "backslash"],
    ["echo '{cluster: true, hunter2: 45s}'", "fail", "is wrong"],
    ["echo '{cluster: true, within: 45}'", "fail", "is wrong"],
  ].map(([write, ...rest]) => [write, running(`${write} > ${DECLARATION}; systemctl poweroff -i`), ...rest]),
  ["the wrong file", running("echo 'cluster: true' >/run/poweroff.yaml; systemctl poweroff"), "fail", "reads only"],
  ["the file too late", running(`systemctl poweroff; echo 'cluster: true' >${DECLARATION}`), "pass", "this node alone"],
]);

const lock = (mode, what = "sleep:shutdown", who = "APT") => ({ what, who, mode, uid: 0, pid: 7 });
const harmless = [lock("block-weak"), lock("delay"), lock("block", "sleep:handle-power-key")];
const [quiet, blocked] = [harmless, [...harmless, lock("block")]].map((locks) => ({ version: 257, locks }));
cases("block-locks", [
  ["none that stops root", quiet, "pass"],
  ["one on systemd 257", blocked, "warn", 'by "APT" (process 7).', "  kubelet-shutdown-agent poweroff"],
  ["one on systemd 256", { ...blocked, version: 256 }, "pass"],
  ["in a pod", { ...blocked, ...inPod }, "warn", "|| systemctl start"],
  [
    "named after its command",
    { version: 258, locks: [lock("block", "shutdown", "backup -p hunter2")] },
    "warn",
    '"backup"',
  ],
]);

const DEFAULT = "/sbin/shutdown -h +0";
cases("nut", [
  ["NUT's default, which a lock would stop", running(DEFAULT, quiet), "warn", "as apt does", `"${AGENT} poweroff"`],
  ["NUT's default under a lock", running(DEFAULT, blocked), "fail", '"APT"', "until the battery is empty"],
  ["the same on systemd 256", running(DEFAULT, { ...blocked, version: 256 }), "pass"],
  ["-i, which polkit refuses", running("systemctl poweroff -i || poweroff", blocked), "fail", "refuse"],
  ["force if it is refused", running("poweroff || poweroff -f", quiet), "warn", "no warning to the agent"],
  ["the agent if it is refused", running(`poweroff || halt || ${GOOD}`, blocked), "pass"],
  ["a way out that needs the first", running(`poweroff && ${GOOD}`, blocked), "fail", "refuse"],
  ["a bypass that is not covered", running(GOOD, { ...quiet, unit: { After: [] } }), "warn", "would not stop in order"],
  ["a wrong stand-in", running(`poweroff || ${GOOD} --clutser`, blocked), "fail", "refuse"],
  ["init 0 on systemd 258", running("/sbin/init 0", { version: 258 }), "fail", "no runlevels", `"${AGENT} poweroff"`],
]);

const banner = (version) => ({ probes: { shell: async () => `Network UPS Tools upsmon ${version}\n` } });
const [released, next] = [banner("2.8.5 release"), banner("2.8.6 release")];
const unquoted = (words, changes) => nut({ more: `SHUTDOWNCMD ${words}`, ...changes });
cases("nut", [
  ["words that 2.8.5 drops", unquoted(GOOD, released), "fail", "only the first word"],
  ["words that 2.8.6 passes on", unquoted(GOOD, next), "pass", "whole cluster within 60s"],
  ["a build before the change", unquoted(GOOD, banner("2.8.5.99-99+g1234")), "fail"],
  ["a build after it", unquoted(GOOD, banner("2.8.5.941-941+g6c63f7745 (development iteration after 2.8.5)")), "pass"],
  ["2.10", unquoted(GOOD, banner("2.10.0")), "pass"],
  ["an upsmon that does not tell", unquoted(GOOD, { probes: { shell: failing() } }), "fail"],
  ["a -f that an upgrade would wake", unquoted("/sbin/poweroff -f", released), "warn", "one pair of double quotes"],
  ["a -f that it has woken", unquoted("/sbin/poweroff -f", next), "fail", "--force"],
  ["a line and then words", unquoted(`"${GOOD}" --reason "a; poweroff -f"`, next), "pass"],
  ["an =, which is a word of its own", unquoted(`${AGENT} poweroff --within=60s`, next), "fail", "would exit 2"],
  ["a || among the words", unquoted("systemctl poweroff || halt", next), "warn", "as plain text"],
  ["a line that NUT cuts", running(`${GOOD} --reason ${"x".repeat(512)}`), "warn", "cut off"],
  ["a command beyond the cut", running(`logger ${"x".repeat(512)}; ${GOOD}`), "warn", "cannot judge", "cut off"],
]);
cases("battery", [["--within as a word of its own", unquoted(GOOD, next), "pass", "60s for the pods"]]);

const runbook = readFileSync(new URL("../../../docs/power-cut.md", import.meta.url), "utf8");
test.each([249, 257, 258])(
  "the runbook's lines pass on systemd %i under a lock, with no need to ask NUT",
  async (version) => {
    const shell = vi.fn(failing());
    const results = [];
    for (const more of runbook.match(/^SHUTDOWNCMD .*/gm))
      results.push((await findingOf("nut", nut({ more, ...blocked, version, probes: { shell } }))).result);
    expect([results, shell.mock.calls]).toEqual([["pass", "pass"], []]);
  },
);

test.each([
  [257, DEFAULT, {}],
  [257, DEFAULT, inPod],
  [257, `echo '{cluster: true}' > ${DECLARATION}; systemctl poweroff -i`, inPod],
  [257, "/opt/script", inPod],
  [258, "telinit 0", {}],
  [249, "poweroff -f", {}],
])("on systemd %i, the line that doctor gives for %j passes", async (version, command, form) => {
  const host = { ...blocked, version, ...form };
  const [more] = /SHUTDOWNCMD ".*/.exec((await findingOf("nut", running(command, host))).fix);
  expect((await findingOf("nut", nut({ more, ...host }))).result).toBe("pass");
});

cases("apcupsd", [
  ["its own shutdown under a lock", apcupsd(undefined, "", blocked), "fail", '"APT"', `  ${AGENT} poweroff && exit 99`],
  ["the agent, and then its own", apcupsd(`${GOOD}\n`, "", blocked), "pass"],
  ["init 0 alone on systemd 258", apcupsd("init 0\nexit 99", "", { version: 258 }), "fail", "no runlevels"],
  ["absent", {}, "skip"],
  ["stopped", apcupsd(undefined, "", { down: ["apcupsd.service"] }), "skip"],
  ["its own shutdown", apcupsd(undefined), "pass", "shutdown now"],
  ["the documented script", apcupsd(`#!/bin/sh\n# it's time\n${GOOD} && exit 99 # go\n`), "pass", "whole cluster"],
  ["a typo", apcupsd(`${AGENT} poweroff \\\n  --clutser\nexit 99\n`), "fail", "would exit 2"],
  [
    "no exit 99 on systemd 249",
    apcupsd(`${GOOD}\n`, "", { version: 249 }),
    "warn",
    "bypasses logind",
    `  ${GOOD} && exit 99`,
  ],
  ["nothing but exit 99", apcupsd("exit 99"), "warn", "no shutdown command"],
]);

const low = (seconds, more = {}) => ({ readings: { "battery.runtime.low": seconds, ...more } });
cases("battery", [
  ["no UPS", {}, "skip"],
  ["a UPS that feeds another host", { files: { [UPSMON]: "MONITOR ups@nas 0 u p secondary" } }, "skip"],
  [
    "just enough",
    nut(low(105)),
    "pass",
    "105s: 25s for upsmon's delays, 60s for the pods and 20s for the rest of the host",
  ],
  ["a second short", nut(low(104)), "warn", "override.battery.runtime.low = 120", '--cluster --within 59s"'],
  ["the whole budget", nut({ command: "systemctl poweroff", ...low(120) }), "warn", "145s", 'poweroff --within 75s"'],
  ["long delays", nut({ more: "FINALDELAY 100\nHOSTSYNC 200" }), "warn", "305s for upsmon"],
  ["in a pod", nut({ ...low(100), ...inPod }), "warn", "echo '{cluster: true, within: 55s}'"],
  ["by the charge", nut(low(undefined, { "battery.charge.low": 5 })), "warn", "holds 90s"],
  ["a worn battery", nut(low(300, { "battery.runtime": 80 })), "warn", "holds 80s"],
  ["no mark", nut(low(undefined)), "warn", "cannot find out"],
  [
    "an override alone",
    nut(low(300, { "driver.parameter.override.battery.runtime.low": 300 })),
    "warn",
    "without ignorelb",
  ],
  [
    "a dead server",
    nut({ upsc: failing(new Error("upsc hunter2: Connection refused")) }),
    "warn",
    "connection refused",
  ],
  ["a name that is a flag", { ...nut(), files: { [UPSMON]: "MONITOR -l 1 u p slave" } }, "warn", "not of the form"],
  ["apcupsd", apcupsd(`${GOOD}\nexit 99`), "pass", "holds 180s"],
  ["apcupsd, too late", apcupsd(undefined, "\ufeffminutes 1\r\n"), "warn", "MINUTES 2", "--within 40s"],
]);

const off = (seconds) => ({ readings: { "ups.delay.shutdown": seconds } });
const primary = (changes) => nut({ role: "primary", leases: [lease("node-2", 100_000)], ...changes });
cases("ups-order", [
  ["no UPS", {}, "skip"],
  ["a dead server", nut({ upsc: failing() }), "skip", '"battery"'],
  ["a primary elsewhere", nut(off(20)), "warn", "needs up to 80s", "offdelay = 120\n  ondelay = 180", "FINALDELAY 80"],
  ["an unknown delay", nut(), "warn", "most UPSes"],
  ["a long delay", nut(off(80)), "pass"],
  ["SHUTDOWNEXIT", nut({ more: "SHUTDOWNEXIT no" }), "pass", "HOSTSYNC 80"],
  ["a short SHUTDOWNEXIT", nut({ more: "SHUTDOWNEXIT 10" }), "warn"],
  ["a node as the server", nut({ server: "Node-2.lan:3493", leases: [lease("node-2")] }), "pass", "node-2"],
  ["a node with a like address", nut({ server: "10.0.0.9", leases: [lease("10.0.0.2")] }), "warn"],
  ["the primary", primary(off(35)), "pass", "need up to 35s"],
  ["the primary, with the usual delay", primary(off(20)), "warn", "offdelay = 120"],
  ["the primary, alone", primary({ ...off(20), clients: 1, leases: [] }), "pass", "no secondary"],
  ["a blind primary that declares", primary({ ...off(35), ...noReaderRole }), "pass"],
  ["a primary that declares nothing", primary({ ...off(60), command: "poweroff" }), "warn", "need up to 120s"],
  ["a late primary", primary({ ...off(90), command: GOOD.replace("60s", "20s") }), "warn", "10s after", "only 5s"],
  [
    "nodes that wait for each other",
    primary({ ...off(90), more: "SHUTDOWNEXIT no\nHOSTSYNC 120" }),
    "warn",
    "remove SHUTDOWNEXIT",
  ],
  ["apcupsd", apcupsd(undefined, "KILLDELAY 0"), "pass"],
  ["apcupsd that cuts early", apcupsd(undefined, "KILLDELAY 60"), "warn", "60s into"],
]);

const mixed = [lease("node-1", 5), lease("node-2", 100_000), lease("node-3", 70_000), lease("old")];
cases("budgets", [
  ["alone", {}, "pass", "No other node"],
  ["equal", nut({ leases: mixed.slice(0, 2) }), "pass", "100s here and on 1 other node"],
  ["different", nut({ leases: mixed }), "warn", "2 of 3 other nodes: node-3 (70s), old (none)", "too old"],
  ["different, with no UPS", { leases: mixed }, "pass", "node-3 (70s)"],
  ["a node that is off", nut({ leases: [lease("gone", 70_000, -3_600_000)] }), "pass"],
  ["no reader role", nut(noReaderRole), "skip", '"reader-role"'],
]);

test("the budgets cost one page of Leases, however many follow", async () => {
  const pages = [];
  const answer = ({ path, query }) =>
    path.endsWith("/leases") ? (pages.push(query.limit), { metadata: { continue: "on" }, items: mixed }) : undefined;
  expect([(await findingOf("budgets", { answer })).message, pages]).toEqual([
    expect.stringContaining("the first 3"),
    [`${LEASE_PAGE_SIZE}`],
  ]);
});

test.each([
  ["no UPS", {}, undefined],
  ["--within", nut(), 60_000],
  ["a reserve that is shorter", nut(low(90)), 45_000],
  ["the reserve alone", nut({ command: "poweroff" }), 255_000],
  ["a dead server", nut({ upsc: failing() }), 60_000],
  ["files that cannot be read", { probes: { files: { read: failing() } } }, undefined],
])("the battery's time with %s", async (_, changes, expected) => {
  expect(await gatherEvidence(fakeHost(changes).probes, new AbortController().signal).batteryMs()).toBe(expected);
});

test("with ignorelb the earlier of the two marks counts", () => {
  const both = { ...READINGS, "battery.charge.low": 50 };
  const reserves = [both, { ...both, "driver.flag.ignorelb": "enabled" }].map(
    (r) => parseReadings(listing(r)).reserveMs,
  );
  expect(reserves).toEqual([300_000, 900_000]);
});

test("whatever a UPS reports, its reserve is a time or unknown", () => {
  const value = fc.oneof(fc.double(), fc.integer(), fc.string(), fc.constant(undefined));
  const keys = ["runtime", "runtime.low", "charge", "charge.low"].map((key) => [`battery.${key}`, value]);
  fc.assert(
    fc.property(fc.record(Object.fromEntries(keys)), (readings) => {
      const { reserveMs = 0 } = parseReadings(listing(readings));
      expect(reserveMs >= 0 && Number.isFinite(reserveMs)).toBe(true);
    }),
    { seed: 16, numRuns: 2000 },
  );
});

test("the line that a short battery is given passes every check of the chain that it can mend", async () => {
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 55, max: 104 }), fc.boolean(), async (seconds, isPod) => {
      const changes = { ...low(seconds), ...(isPod && inPod) };
      const [, command] = /SHUTDOWNCMD "(.*)"/.exec((await findingOf("battery", nut(changes))).fix);
      for (const id of ["nut", "battery"])
        expect((await findingOf(id, nut({ ...changes, command }))).result).toBe("pass");
    }),
    { seed: 16, numRuns: 30 },
  );
});
