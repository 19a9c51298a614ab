import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { parseDurationMs } from "../../../src/base/duration.ts";
import { ConfigError } from "../../../src/config/errors.ts";
import { parseSettings } from "../../../src/config/load.ts";
import { toFileForm, toShownText } from "../../../src/config/show.ts";

const read = (content) => toFileForm(parseSettings(Buffer.from(content), "c.yaml"));

function errorOf(content) {
  try {
    return `accepted as ${JSON.stringify(read(content))}`;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.message;
  }
}

const utf32 = (text, write) =>
  Buffer.concat(
    [...text].map((character) => {
      const bytes = Buffer.alloc(4);
      bytes[write](character.codePointAt(0));
      return bytes;
    }),
  );

/** The ways in which editors save the same file. None moves a line. */
const SAVED_AS = {
  clean: (text) => text,
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  CR: (text) => text.replaceAll("\n", "\r"),
  "UTF-8 with BOM": (text) => `\ufeff${text}`,
  "UTF-16LE with BOM": (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  "UTF-16LE": (text) => Buffer.from(text, "utf16le"),
  "UTF-16BE with BOM": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
  "UTF-32LE with BOM": (text) => utf32(`\ufeff${text}`, "writeUInt32LE"),
  "UTF-32BE": (text) => utf32(text, "writeUInt32BE"),
  "Latin-1": (text) => Buffer.from(`${text}\n# f\u00fcr sp\u00e4ter\n`, "latin1"),
  "trailing blanks": (text) => text.replaceAll("\n", " \t\n"),
  "no final newline": (text) => text.trimEnd(),
  "no-break spaces": (text) => text.replaceAll(" ", "\u00a0"),
  "wide spacing": (text) => text.replace(/^(\w+): /gm, "$1 :   "),
  "tab after the colon": (text) => text.replace(/^(\w+): /gm, "$1:\t"),
};

const DEFAULTS = {
  shutdownGracePeriod: "60s",
  shutdownGracePeriodCriticalPods: "20s",
  shutdownGracePeriodByPodPriority: [],
  tierGracePeriods: { volumes: "10s", storage: "10s", network: "5s", static: "5s", etcd: "5s" },
  rules: [],
  keepTerminatedPods: false,
  messages: "original",
  taints: [],
  taintsOnReturn: [],
  hooks: [],
  notify: [],
  observeOnly: false,
  listen: "127.0.0.1:10263",
  manageLogindLimit: true,
  distribution: null,
  nodeName: null,
  kubeconfig: null,
  kubeletUnit: null,
  kubeletRootDir: null,
  runtimeEndpoint: null,
};

const periods = (total, critical) => ({ shutdownGracePeriod: total, shutdownGracePeriodCriticalPods: critical });
const group = (priority, shutdownGracePeriodSeconds) => ({ priority, shutdownGracePeriodSeconds });
const byPriority = (...groups) => ({ ...periods("0s", "0s"), shutdownGracePeriodByPodPriority: groups });

const TOKEN = "abcdef.0123456789abcdef";
const INIT = `apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nbootstrapTokens:\n  - token: ${TOKEN}\n`;
const KUBELET =
  "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 200\nlisten: nonsense\n";
const LIST =
  "shutdownGracePeriodByPodPriority:\n  - priority: 1000\n    shutdownGracePeriodSeconds: 10\n  - priority: -5\n    shutdownGracePeriodSeconds: 40\n";

const HOOK = "hooks:\n  - name: a\n    when: after-pods\n";
const hookOf = (command, timeout = "10s") => ({ hooks: [{ name: "a", when: "after-pods", command, timeout }] });
const ADDRESS = "https://chat.example.com/hooks/abc?x=1&y=%20#z";

const ACCEPTED = [
  [`${HOOK}    command: [ceph, osd, set, noout]\n`, hookOf(["ceph", "osd", "set", "noout"])],
  [`${HOOK}    command: [/bin/x]\n    timeout: 1m30s\n`, hookOf(["/bin/x"], "90s")],
  [
    `${HOOK}    command: [true, 5, 0644, 1.10, 1e3, 0x1F, -0, False, yes, "", 12345678901234567890]\n`,
    hookOf(["true", "5", "0644", "1.10", "1e3", "0x1F", "-0", "False", "yes", "", "12345678901234567890"]),
  ],
  [
    `${HOOK}    command: [sh, -c, '$A \${B} $(c)', '{{.D}}', 'grep shutdownGracePeriod: x']\n`,
    hookOf(["sh", "-c", "$A ${B} $(c)", "{{.D}}", "grep shutdownGracePeriod: x"]),
  ],
  [`notify:\n  - url: ${ADDRESS}\n`, { notify: [{ url: ADDRESS, format: "slack" }] }],
  [
    "notify:\n  - {urlFile: /etc/a.url, format: json}\n  -\n  - url: 'HTTP://u:p@[::1]:8080'\n",
    {
      notify: [
        { urlFile: "/etc/a.url", format: "json" },
        { url: "HTTP://u:p@[::1]:8080", format: "slack" },
      ],
    },
  ],
  [
    "rules:\n  - {namespace: 007, selector: {v: 1.10, rev: 12e3, up: True}, tier: etcd}\n",
    { rules: [{ namespace: "007", selector: "v=1.10,rev=12e3,up=True", tier: "etcd" }] },
  ],
  ["shutdownGracePeriod: 45s\n", periods("45s", "15s")],
  ['shutdownGracePeriod: "600s"\n', periods("600s", "200s")],
  ['shutdownGracePeriod: "3m"\n', periods("180s", "60s")],
  ["shutdownGracePeriod: 1m30s\n", periods("90s", "30s")],
  ["shutdownGracePeriod: 10s\n", periods("10s", "3s")],
  ["shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 30s\n", periods("30s", "30s")],
  ["shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 0\n", periods("30s", "0s")],
  ["shutdownGracePeriodCriticalPods: 5s\n", periods("60s", "5s")],
  ['{\n\t"shutdownGracePeriod":"45s",\n\t"taints":null\n}\n', periods("45s", "15s")],
  ["---\nshutdownGracePeriod: 45s\n...\n---\n", periods("45s", "15s")],
  ["", {}],
  ["# only a comment\n\n", {}],
  ["---\n", {}],
  ["{}\n", {}],
  [`${KUBELET}shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 5s\n`, periods("30s", "5s")],
  [`${INIT}---\n${KUBELET}shutdownGracePeriod: 30s\n---\nkind: KubeProxyConfiguration\n`, periods("30s", "10s")],
  [KUBELET, {}],
  [LIST, byPriority(group(-5, 40), group(1000, 10))],
  [
    `${KUBELET}shutdownGracePeriod: 0s\nshutdownGracePeriodCriticalPods: 0s\n${LIST}`,
    byPriority(group(-5, 40), group(1000, 10)),
  ],
  ["taints:\nrules:\ntierGracePeriods:\nshutdownGracePeriod:\n", {}],
  [
    "taints: [null, k:NoSchedule]\nrules:\n  -\nshutdownGracePeriodByPodPriority: [~]\ntaintsOnReturn: [null]\n",
    { taints: ["k:NoSchedule"] },
  ],
  ["taints:\n  - example.com/gpu=:NoSchedule\n", { taints: ["example.com/gpu:NoSchedule"] }],
  [
    "taints:\n  - {key: k, effect: NoSchedule}\n  - {key: l, value: true, effect: NoExecute}\n",
    { taints: ["k:NoSchedule", "l=true:NoExecute"] },
  ],
  [
    "taintsOnReturn: [k-, l=:NoSchedule-, m=v:NoSchedule]\n",
    { taintsOnReturn: ["k-", "l:NoSchedule-", "m=v:NoSchedule"] },
  ],
  [
    "tierGracePeriods:\n\tetcd: 1m\n\tnetwork: 0s\n",
    { tierGracePeriods: { ...DEFAULTS.tierGracePeriods, etcd: "60s", network: "0s" } },
  ],
  [
    "observeOnly: yes\nkeepTerminatedPods: 'true'\nmanageLogindLimit: Off\n",
    { observeOnly: true, keepTerminatedPods: true, manageLogindLimit: false },
  ],
  ["shutdownGracePeriod: &t 30s\nshutdownGracePeriodCriticalPods: *t\n", periods("30s", "30s")],
  [
    "rules:\n  - &base {namespace: db, tier: storage}\n  - {<<: *base, tier: network}\n",
    {
      rules: [
        { namespace: "db", tier: "storage" },
        { namespace: "db", tier: "network" },
      ],
    },
  ],
  ...[
    "app=db",
    "{app: db}",
    "{matchLabels: {app: db}}",
    "{matchExpressions: [{key: app, operator: In, values: [db]}]}",
  ].map((selector) => [
    `rules:\n  - selector: ${selector}\n    tier: storage\n`,
    { rules: [{ selector: "app=db", tier: "storage" }] },
  ]),
  ...["", ":9000", "[::1]:9000", "localhost:9000"].map((listen) => [`listen: "${listen}"\n`, { listen }]),
];

const REFUSED = [
  ...[
    ["ceph osd set noout", /command: is not a list; .*\[ceph, osd, set, noout\].*\[sh, -c, /],
    ["echo $(date)", /command: is not a list/],
    ["[]", /command: names no program/],
    ['["", a]', /command: names no program/],
    ["[ceph osd set noout]", /command\[0\]: the program's name has a space/],
    ...["./x", "bin/x", "~/x", "-x", "/"].map((program) => [
      `[${program}]`,
      /command\[0\]: write the program's absolute path/,
    ]),
    ["[echo, null]", /command\[1\]: YAML reads this entry as no value; put it in quotes/],
    ["[echo, a: b]", /command\[1\]: YAML reads this entry as a list or a map/],
    ['[echo, "a\\0b"]', /command\[1\]: .*NUL/],
    ...["{{ command }}", "[echo, {{ word }}]", "['${PROGRAM}']"].map((command) => [command, /unrendered template/]),
  ].map(([command, cause]) => [
    `${HOOK}    command: ${command}\n`,
    new RegExp(`^c.yaml:4: hooks\\[0\\].*${cause.source}`),
  ]),
  [HOOK, /^c.yaml:2: hooks\[0\].command: is missing/],
  ...["0", "0s", "500ms", "25h"].map((timeout) => [
    `${HOOK}    command: [x]\n    timeout: ${timeout}\n`,
    /^c.yaml:5: hooks\[0\].timeout: .*; write a duration from 1s to 24h$/,
  ]),
  [`${HOOK}    command: [x]\n  - {name: a, when: after-return, command: [y]}\n`, /^c.yaml:5: hooks\[1\]: .*same name/],
  ["hooks: [{name: A_b, when: after-pods, command: [x]}]\n", /^c.yaml:1: hooks\[0\].name: .*lowercase/],
  ["hooks: [{name: a, when: before_storage, command: [x]}]\n", /^c.yaml:1: hooks\[0\].when: .*write before-storage$/],
  ...[
    ["url: <hidden>", /.url: config show prints this placeholder.*write the real address/],
    ["url: ftp://a/b", /.url: write an address that starts with https/],
    ["url: chat.example.com/a", /.url: write an address that starts with https/],
    ["url: ''", /.url: the address is empty/],
    ["url: https://a/b https://c/d", /.url: .*write one address/],
    ["url: [https://a/b]", /.url: write one address/],
    ...["https://", "https:///a", "http://a:99999/"].map((url) => [`url: ${url}`, /.url: .*no valid host/]),
    ["url: ${SLACK_URL}", /.url: .*unrendered template/],
    ...["a.url", "https://a/b", "/https://a/b"].map((path) => [
      `urlFile: ${path}`,
      /.urlFile: write the absolute path/,
    ]),
    ["{url: 'https://a', urlFile: /a}", /: this entry has both/],
    ["format: json", /: this entry has no address/],
    ["{urlFile: /a, format: teams}", /.format: write slack or json/],
    ["URL: https://a/b", /.URL: unknown key; write url$/],
    ["webhook: https://a/b", /: unknown key; .*one of url, urlFile, format$/],
    ["https://a/b", /: write each entry as '- url: /],
  ].map(([entry, cause]) => [`notify:\n  - ${entry}\n`, new RegExp(`^c.yaml:2: notify\\[0\\]${cause.source}`)]),
  ["notify: https://a/b\n", /^c.yaml:1: notify: is not a list; write each entry/],
  [
    "kubelet-arg:\n  - shutdown-grace-period=45s\n",
    /^c.yaml:1: kubelet-arg: .*k3s or RKE2.*"shutdownGracePeriod: 45s"/,
  ],
  [`${KUBELET}observeOnly: true\n`, /^c.yaml:5: observeOnly: this would be ignored beside a 'kind:' line/],
  [
    "shutdownGracePeriodCriticalPods: 60s\n",
    /^c.yaml:1: .*leaves other pods no time; write a longer shutdownGracePeriod too/,
  ],
  ["<<: 300s\n", /^c.yaml:1: <<: unknown key/],
  ["# note\nshutdownGracePeriod: 100\n", "c.yaml:2: shutdownGracePeriod: 100 has no unit; write 100s"],
  ['shutdownGracePeriod: "100"\n', "c.yaml:1: shutdownGracePeriod: 100 has no unit; write 100s"],
  ["shutdownGracePeriod: 0s\n", /^c.yaml:1: shutdownGracePeriod: 0s gives the pods no time to stop; write/],
  [
    `${INIT}---\n${KUBELET}shutdownGracePeriod: 0s\n`,
    /^c.yaml:10: shutdownGracePeriod: 0s gives the pods no time to stop/,
  ],
  ...["-5s", "500ms", "25h", "1d", "5min", "true", "[5s]"].map((value) => [
    `shutdownGracePeriod: ${value}\n`,
    /^c.yaml:1: shutdownGracePeriod: .*; write /,
  ]),
  [
    "shutdownGracePeriod: 30s\nshutdownGracePeriodCriticalPods: 60s\n",
    /^c.yaml:2: shutdownGracePeriodCriticalPods: .*the total includes the critical part; write shutdownGracePeriod: 90s/,
  ],
  [
    `shutdownGracePeriod: 30s\n${LIST}`,
    /^c.yaml:1: shutdownGracePeriod: cannot be set beside shutdownGracePeriodByPodPriority/,
  ],
  [
    LIST.replace("-5", "1000"),
    /^c.yaml:4: shutdownGracePeriodByPodPriority\[1\]: an earlier entry has the same priority/,
  ],
  [
    LIST.replace("40", "40s"),
    /^c.yaml:5: shutdownGracePeriodByPodPriority\[1\].shutdownGracePeriodSeconds: .*write a whole number/,
  ],
  [LIST.replace(/: [14]0\n/g, ": 0\n"), /^c.yaml:1: .*gives the pods no time to stop/],
  [
    "shutdownGracePeriodByPodPriority:\n  - priority: 5\n",
    /^c.yaml:2: .*shutdownGracePeriodSeconds: is missing; write/,
  ],
  [LIST.replace("shutdownGracePeriodSeconds", "shutdownGracePeriod"), /^c.yaml:3: .*write shutdownGracePeriodSeconds$/],
  ...[
    "ShutdownGracePeriod",
    "shutdown_grace_period",
    "shutdownGracePeriodSeconds",
    "shutdown-grace-period",
    "shutdownGracePerod",
  ].flatMap((key) => [
    [`${key}: 30s\n`, `c.yaml:1: ${key}: unknown key; write shutdownGracePeriod`],
    [`${KUBELET}${key}: 30s\n`, `c.yaml:5: ${key}: unknown key; write shutdownGracePeriod`],
  ]),
  [`${KUBELET}kubelet_shutdown_grace_period_critical_pods: 5s\n`, /write shutdownGracePeriodCriticalPods$/],
  ["colour: red\n", /^c.yaml:1: colour: unknown key; check its indentation, or write one of shutdownGracePeriod, /],
  [
    "tierGracePeriods:\n  workloads: 5s\n",
    /^c.yaml:2: tierGracePeriods.workloads: unknown key; check its indentation, or write one of volumes, /,
  ],
  [
    "kind: Cluster\nspec:\n  kubelet:\n    shutdownGracePeriod: 30s\n",
    /^c.yaml:4: spec.kubelet.shutdownGracePeriod: found under spec.kubelet, .*move it/,
  ],
  [`${KUBELET}logging:\n  shutdownGracePeriod: 30s\n`, /^c.yaml:6: .* found under logging, /],
  ["kind: ConfigMap\ndata:\n  kubelet: |\n    shutdownGracePeriod: 30s\n", /^c.yaml:3: .* found under data.kubelet, /],
  [INIT, /^c.yaml:2: kind: .*only a KubeletConfiguration, and there is none/],
  ["observeOnly: true\n---\nobserveOnly: false\n", /^c.yaml:3: a second document/],
  ...[
    "{{ grace }}",
    '"{{ grace }}"',
    "{{ grace }}s",
    "{{ .Values.grace | quote }}",
    "${GRACE}",
    "${GRACE}s",
    "$GRACE",
    "<%= grace %>",
  ].map((value) => [
    `observeOnly: false\nshutdownGracePeriod: ${value}\n`,
    /^c.yaml:2: shutdownGracePeriod: this looks like an unrendered template/,
  ]),
  ["taints: {{ taints }}\n", /^c.yaml:1: taints: .*unrendered template/],
  ["{% if graceful %}\nobserveOnly: false\n{% endif %}\n", /^c.yaml:1: .*unrendered template/],
  ["taints:\n  -\n  - a=b:NO_SCHEDULE\n", /^c.yaml:3: taints\[1\]: .*write NoSchedule$/],
  ["taints:\n  - {key: k, effect: NO_EXECUTE}\n", /^c.yaml:2: taints\[0\].effect: .*write NoExecute$/],
  ['taints: [""]\n', /^c.yaml:1: taints\[0\]: .*cannot be empty/],
  ["taintsOnReturn: [k]\n", /^c.yaml:1: taintsOnReturn\[0\]: .*has no effect; write/],
  ["taints: [k-]\n", /^c.yaml:1: taints\[0\]: .*move it to taintsOnReturn/],
  ["taints:\n  - null\n  - k=1:NoSchedule\n  - k=2:NoSchedule\n", /^c.yaml:4: taints\[2\]: .*same key and effect/],
  ["taints: k:NoSchedule\n", /^c.yaml:1: taints: .*write a list/],
  ["rules:\n  - tier: storage\n", /^c.yaml:2: rules\[0\]: this rule would match every pod/],
  ["rules:\n  - {namespace: a, tier: volumes}\n", /^c.yaml:2: rules\[0\].tier: .*one of workloads, storage/],
  ["rules:\n  - tier: storage\n    selector: app in a\n", /^c.yaml:3: rules\[0\].selector: write terms such as/],
  ["observeOnly: true\nobserveOnly: false\n", "c.yaml:2: observeOnly: this key is set twice; keep one"],
  ["shutdownGracePeriod:30s\n", /^c.yaml:1: .*space after the colon/],
  ["```yaml\nobserveOnly: true\n```\n", /^c.yaml:1: this is a Markdown fence/],
  ["hooks:\n\t- name: a\n\t\twhen: after-pods\n", /^c.yaml:\d: .*spaces, not tabs/],
  ["- a\n", /^c.yaml:1: write each setting as/],
  ["kubeletUnit: a;reboot.service\n", /^c.yaml:1: kubeletUnit: /],
  ["distribution: k8s\n", /^c.yaml:1: distribution: .*k3s/],
  ["listen: 10263\n", /^c.yaml:1: listen: .*127.0.0.1:10263/],
  ["runtimeEndpoint: tcp://127.0.0.1:1\n", /^c.yaml:1: runtimeEndpoint: /],
];

describe.each(Object.entries(SAVED_AS))("saved as %s", (_, save) => {
  test.each(ACCEPTED)("accepts %j", (text, expected) => {
    expect(read(save(text))).toEqual({ ...DEFAULTS, ...expected });
  });

  test.each(REFUSED)("refuses %j", (text, expected) => {
    expect(errorOf(save(text))).toMatch(expected);
  });
});

test("the shown file says which nulls are detected, and that the distribution is not", () => {
  const settings = parseSettings(Buffer.from(""), "empty");
  const text = toShownText(settings);
  expect(text.match(/^\w+(?=: null # detected)/gm)).toEqual([
    "nodeName",
    "kubeconfig",
    "kubeletUnit",
    "kubeletRootDir",
    "runtimeEndpoint",
  ]);
  expect(text).toContain("distribution: null # never detected");
  expect(parseSettings(Buffer.from(text), "shown")).toEqual(settings);
});

test.each(ACCEPTED)("what is shown for %j reads back as the same settings", (text) => {
  const settings = parseSettings(Buffer.from(text), "c.yaml");
  for (const format of [stringify, JSON.stringify]) {
    expect(parseSettings(Buffer.from(format(toFileForm(settings))), "shown")).toEqual(settings);
  }
});

test.each([
  `${INIT}  broken: [\n`,
  `${INIT}bad: "open\n---\n${KUBELET}`,
  `shutdownGracePeriod: 30s\n  ${TOKEN}\n`,
  `shutdownGracePeriod: |\n\n  ${TOKEN}\n`,
  `shutdownGracePeriod:\n  token: ${TOKEN}\n`,
  `${INIT}---\n${KUBELET}shutdownGracePeriod: 100\n`,
  `${TOKEN}\n`,
  `{shutdownGracePeriod: 30s, stray\n ${TOKEN} }\n`,
])("an error in %j does not echo other lines", (text) => {
  expect(errorOf(text)).toMatch(/^c.yaml:\d+: /);
  expect(errorOf(text)).not.toContain("0123456789");
});

test.each([
  [
    "a billion laughs",
    ["a0: &a0 [x]", ...Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`)].join(
      "\n",
    ),
  ],
  ["a cycle", "taints: &a [*a]"],
  ["a long text many times", `a: &a ${"x".repeat(100_000)}\nb: [${Array(20).fill("*a")}]`],
  [
    "merge keys",
    ["a0: &a0 {x: 1}", ...Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} {<<: [*a${n}, *a${n}]}`)].join(
      "\n",
    ),
  ],
])("%s through aliases is refused", (_, text) => {
  expect(errorOf(text)).toMatch(/expands too far through aliases/);
});

test.each(["[".repeat(100_000), `${"[".repeat(20_000)}${"]".repeat(20_000)}`, `${"- ".repeat(20_000)}x`])(
  "endless nesting is an error, not a crash (%#)",
  (text) => {
    expect(errorOf(text)).toMatch(/^c.yaml(:1)?: /);
  },
);

test.each([
  ["0", 0],
  ["+0", 0],
  ["-0s", 0],
  ["1.5h", 5_400_000],
  [".5m", 30_000],
  ["2.s", 2000],
  ["1h2m3s4ms", 3_723_004],
  ["30s1m", 90_000],
  ["+5s", 5000],
  ["-5s", -5000],
  ["2000000us", 2000],
  ["2000000\u00b5s", 2000],
  ["2000000\u03bcs", 2000],
  ["3000000000ns", 3000],
  ["1ns", 1],
  ...["", "+", "s", ".s", "5", "5S", "1m30", "1m 30s", "1e3s", "--5s", "5s-", "1d"].map((text) => [text, undefined]),
])("the duration %j is %j ms", (text, ms) => {
  expect(parseDurationMs(text)).toBe(ms);
});

test.each(["]\n", ",", "1, "])("a megabyte of %j is refused before it is parsed", (unit) => {
  expect(errorOf(`[${unit.repeat(250_000)}`)).toMatch(/far more entries than a configuration/);
});

test("any sum of duration terms reads as that sum", () => {
  const term = fc.tuple(fc.nat(10_000), fc.constantFrom(["ms", 1], ["s", 1000], ["m", 60_000], ["h", 3_600_000]));
  fc.assert(
    fc.property(fc.array(term, { minLength: 1 }), (terms) => {
      const text = terms.map(([amount, [unit]]) => amount + unit).join("");
      expect(parseDurationMs(text)).toBe(terms.reduce((total, [amount, [, ms]]) => total + amount * ms, 0));
    }),
    { seed: 1 },
  );
});

test("whatever a file holds, the result is settings that read back, or an error that names the file", () => {
  const samples = [...ACCEPTED, ...REFUSED].map(([text]) => text);
  const damaged = fc
    .tuple(
      fc.constantFrom(...samples),
      fc.nat(),
      fc.nat(3),
      fc.string({ unit: fc.constantFrom(..."{}[]:-,&*!|>'\"#? \n\t0as"), maxLength: 3 }),
    )
    .map(
      ([text, at, cut, extra]) =>
        text.slice(0, at % (text.length + 1)) + extra + text.slice((at % (text.length + 1)) + cut),
    );
  const wrongValues = fc
    .dictionary(fc.constantFrom(...Object.keys(DEFAULTS)), fc.jsonValue(), { maxKeys: 2 })
    .map((value) => JSON.stringify(value));
  fc.assert(
    fc.property(fc.oneof(damaged, damaged, wrongValues, fc.uint8Array()), (content) => {
      const result = errorOf(content);
      if (result.startsWith("accepted")) expect(read(stringify(read(content)))).toEqual(read(content));
      else expect(result).toMatch(/^c\.yaml[^\n]*$/);
    }),
    { seed: 1, numRuns: 5000 },
  );
});
