import { once } from "node:events";
import { createServer } from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { listenerOn, routeTo } from "../../../src/doctor/readers/network.ts";
import { shutdownCommandsIn } from "../../../src/doctor/readers/shutdown-commands.ts";
import { parseUpsmonConfig } from "../../../src/doctor/readers/upsmon-config.ts";
import { hostFiles } from "../../../src/host/files.ts";
import { limitIn, parseTimeSpanMs, readLogindConfig } from "../../../src/host/logind-config.ts";
import { filesWith, findingOf, limitOf } from "./fakes.ts";

test.each([
  ["90", 90_000],
  ["1min 30s", 90_000],
  ["1m30", 90_000],
  ["2 hours", 7_200_000],
  ["0.2min", 12_000],
  [".5", 500],
  ["55s500ms", 55_500],
  ["1M", 2_629_800_000],
  ["0", 0],
  ["infinity", Infinity],
  ...["", "-5", "5 # five", "1.2.3", "5secs", "soon", '"5"', "600000y"].map((text) => [text, undefined]),
])("the time span %j", (text, ms) => expect(parseTimeSpanMs(text)).toBe(ms));

test.each([
  ["[Login]\r\n InhibitDelayMaxSec = 7 \r\n", { line: 2, ms: 7000 }],
  ["[Login]\nInhibitDelayMaxSec=7\nInhibitDelayMaxSec=8\nInhibitDelayMaxSec=x", { line: 3, ms: 8000 }],
  ["[Login]\nInhibitDelayMaxSec=1min\\\n# skipped\n5s", { line: 4, ms: 65_000 }],
  ["[Login]\n#InhibitDelayMaxSec=7\n;InhibitDelayMaxSec=7", undefined],
  ["InhibitDelayMaxSec=7\n[Sleep]\nInhibitDelayMaxSec=7", undefined],
])("logind's file %j", (text, expected) => expect(limitIn(text)).toEqual(expected));

const at = (top, name) => `/${top}/systemd/logind.conf.d/${name}`;
const MAIN = "/etc/systemd/logind.conf";
const VENDORS_MAIN = "/usr/lib/systemd/logind.conf";
test.each([
  ["names, not folders, decide", { [at("etc", "99-kubelet.conf")]: 1, [at("usr/lib", "unattended.conf")]: 2 }, 2],
  ["/etc masks the same name", { [at("etc", "a.conf")]: 1, [at("run", "a.conf")]: 2, [at("usr/lib", "a.conf")]: 3 }, 1],
  [
    "a link to /dev/null masks",
    { [MAIN]: 1, [at("etc", "a.conf")]: { link: "/dev/null" }, [at("usr/lib", "a.conf")]: 3 },
    1,
  ],
  ["any drop-in beats the main file", { [MAIN]: 1, [at("usr/local/lib", "0.conf")]: 2 }, 2],
  ["other names are not read", { [at("etc", "a.conf.bak")]: 1, [at("etc", ".a.conf")]: 2 }, undefined],
  ["a vendor's main file before 256", { [VENDORS_MAIN]: 1 }, undefined],
  ["a vendor's main file from 256", { [VENDORS_MAIN]: 1 }, 1, 256],
])("%s", async (_, values, seconds, version = 252) => {
  const entries = Object.entries(values).map(([path, value]) => [path, value.link ? value : limitOf(value)]);
  const { others: limit } = await readLogindConfig(filesWith(Object.fromEntries(entries)), version);
  expect(limit?.ms).toBe(seconds && seconds * 1000);
});

test.each([
  ['A "b c" d # e', [["A", "b c", "d"]]],
  [
    "A b#c\n\n#D\r\nE=f\r\n",
    [
      ["A", "b"],
      ["E", "=", "f"],
    ],
  ],
  ['A "b \\"c\\" \\# \\\\"', [["A", 'b "c" # \\']]],
  ['A \\\n b\\ c "d \\\ne"', [["A", "b c", "d e"]]],
  ["A 'b c' d\"e", [["A", "'b", "c'", 'd"e']]],
  ['A "b\nC d', [["A", "bC d"]]],
])("upsmon's file %j", (text, expected) => expect(parseUpsmonConfig(text).map(({ words }) => words)).toEqual(expected));

test.each([
  ["/sbin/shutdown -h now", "bypass", "logind"],
  ["shutdown -t 5 -P now 'on battery'", "bypass", "logind"],
  ["shutdown -h +0", "logind", "logind"],
  ["shutdown -f -h 23:00 now", "logind", "logind"],
  ["/usr/sbin/poweroff >/dev/null 2>&1", "bypass", "logind"],
  ["init 0", "bypass", "logind"],
  ["halt -pf", "forced", "forced"],
  ["systemctl --no-wall poweroff -i", "logind", "logind"],
  ["systemctl --force reboot", "forced", "forced"],
  ["systemctl isolate poweroff.target", "bypass", "bypass"],
  ["echo o > /proc/sysrq-trigger", "forced", "forced"],
  ["logger bye && LANG=C /usr/bin/sudo -n timeout 5 reboot", "bypass", "logind"],
  ["/bin/sh -ec 'sync; poweroff --force'", "forced", "forced"],
  ["systemctl poweroff || poweroff -f", "logind", "logind"],
  ["/opt/drain || poweroff -f", "forced", "forced"],
  ["upscmd -p pa#ss ups off; poweroff -f", "forced", "forced"],
  ["upscmd -p 'a' ${ ups; rm /tmp/*; poweroff -f", "forced", "forced"],
  ["logger `poweroff -f`", "forced", "forced"],
  ["shutdown 2>&1 now", "bypass", "logind"],
  ["systemctl poweroff &>/dev/null || poweroff -f", "logind,forced", "logind,forced"],
  ["init 0 >/dev/null", "bypass", "logind"],
  ...[
    "shutdown -k now",
    "reboot -w",
    "upscmd -p poweroff ups",
    "ssh nas poweroff",
    "/opt/bin/poweroff",
    "echo 'a; halt'",
    "true # halt",
    "systemctl -H nas poweroff",
  ].map((script) => [script, "", ""]),
])("%j is %j on systemd 249 and %j on 251", (script, ...expected) => {
  const passages = (version) =>
    shutdownCommandsIn(script, version)
      .map(({ passage }) => passage)
      .join();
  expect([passages(249), passages(251)]).toEqual(expected);
});

test.each([
  ["init 0", "init 0", "gone"],
  ["/sbin/telinit 6", "telinit 6", "gone"],
  ["systemctl isolate runlevel0.target", "systemctl start runlevel0.target", "gone"],
  ["init 0 && poweroff -f", "init 0,poweroff --force", "gone"],
  ["init 0 || poweroff", "init 0", "poweroff"],
  ["telinit 0; shutdown -h now", "telinit 0,shutdown now", "shutdown now"],
  ["systemctl start ctrl-alt-del.target", ...Array(2).fill("systemctl start ctrl-alt-del.target")],
  ["init 3", "", ""],
])("%j runs %j on systemd 257 and %j on 258", (script, ...expected) => {
  const names = (version) => shutdownCommandsIn(script, version).map(({ name, fault }) => (fault ? "gone" : name));
  expect([names(257).join(), names(258).join()]).toEqual(expected);
});

test("no password in upsmon.conf ever appears in a finding, wherever it stands", async () => {
  const SECRET = "Zq9x";
  const words = [
    "MONITOR ups 1 admin",
    "upscmd -p",
    "kubelet-shutdown-agent",
    "--reason",
    "echo",
    "> /run/kubelet-shutdown-agent/poweroff.yaml;",
    "poweroff",
    "shutdown",
    "systemctl",
    "init",
    "sh -c",
    "now",
    "-f",
    "start",
    ".target",
  ];
  const part = fc.constantFrom(
    SECRET,
    ` ${SECRET} `,
    ...words.map((word) => ` ${word} `),
    ..." \"'\\#;=/-+\n>",
    "||",
    "\nSHUTDOWNCMD ",
  );
  const results = new Set();
  await fc.assert(
    fc.asyncProperty(fc.array(part, { maxLength: 12 }), fc.constantFrom(249, 255, 258), async (parts, version) => {
      const finding = await findingOf("nut", {
        version,
        probes: { shell: async () => (version > 249 ? "upsmon 2.8.6" : "") },
        files: { "/etc/nut/upsmon.conf": `SHUTDOWNCMD "${parts.join("")}"\n` },
      });
      results.add(finding.result);
      expect(JSON.stringify(finding)).not.toMatch(new RegExp(`${SECRET}|did not finish`));
    }),
    { seed: 1, numRuns: 2000 },
  );
  expect([...results].sort()).toEqual(["fail", "pass", "warn"]);
});

test("a real listener is found by its address and port", async () => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const { port } = server.address();
  expect(await routeTo("127.0.0.1", port)).toEqual({ address: "127.0.0.1", isLocal: true, device: "lo" });
  expect(await listenerOn(hostFiles(), "127.0.0.1", port)).toBeDefined();
  expect(await listenerOn(hostFiles(), "127.0.0.2", port)).toBeUndefined();
});

test.each([
  ["00000000000000000000000001000000", "::1"],
  ["0000000000000000FFFF00000100007F", "127.0.0.1"],
  ["00000000000000000000000000000000", "10.0.0.1"],
])("a static pod's listener on %s serves %s", async (hex, address) => {
  const podUid = "0123456789abcdef0123456789abcdef";
  const files = filesWith({
    "/proc/net/tcp6": `0: ${hex}:192B ${"0".repeat(32)}:0000 0A 0:0 0:0 0 0 0 55 1\n`,
    "/proc/7/fd/4": { link: "socket:[55]" },
    "/proc/7/cgroup": `4:memory:/kubepods/burstable/pod${podUid}/abc\n`,
  });
  expect(await listenerOn(files, address, 6443)).toMatchObject({ podUid });
});
