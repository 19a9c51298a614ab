import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ConfigError } from "../../../src/config/errors.ts";
import { decodeLongText } from "../../../src/config/text.ts";
import { parsePodList } from "../../../src/preview/pod-list.ts";

const SEEDED = { seed: 4, numRuns: 150 };
const SECRET = "hunter2";

const manifest = (name, spec = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name },
  spec: { containers: [{ name: "main", env: [{ name: "PASSWORD", value: SECRET }] }], ...spec },
});
const live = (name, spec = {}, phase = "Running") => ({
  ...manifest(name, { nodeName: "n1", ...spec }),
  metadata: { name, namespace: "ns", uid: `uid-${name}` },
  status: { phase },
});
const list = (items) => ({ apiVersion: "v1", items, kind: "List" });
const yaml = (value) => stringify(value, { indentSeq: false, aliasDuplicateObjects: false });
const read = (input, node?) =>
  parsePodList(
    decodeLongText(Buffer.from(typeof input === "string" || Buffer.isBuffer(input) ? input : JSON.stringify(input))),
    "in",
    node,
  );
function failure(input, node?) {
  try {
    read(input, node);
  } catch (error) {
    if (error instanceof ConfigError && error.cause === undefined) return error.message;
    throw error;
  }
}

const LAYOUTS = [
  (pods) => JSON.stringify(list(pods), undefined, 4),
  (pods) => JSON.stringify({ kind: "PodList", items: pods.map((pod) => ({ ...pod, kind: undefined })) }),
  (pods) => JSON.stringify(pods),
  (pods) => pods.map((pod) => JSON.stringify(pod, undefined, 2)).join("\n"),
  (pods) => pods.map((pod) => JSON.stringify(pod)).join("\n"),
  (pods) => yaml(list(pods)),
  (pods) => `---\n${stringify(list(pods), { collectionStyle: "flow", defaultStringType: "QUOTE_DOUBLE" })}`,
  (pods) => `# saved\n---\n${pods.map(yaml).join("---\n")}---\n`,
];
const ENCODINGS = [
  (text) => Buffer.from(text),
  (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`),
  (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
];
const somePods = fc
  .uniqueArray(
    fc.record({
      name: fc.stringMatching(/^[a-z0-9]{1,8}$/),
      priority: fc.integer(),
      grace: fc.nat(600),
      remark: fc.constantFrom("", "a\n---\nb", "}\n{", "items:\n- x", "é"),
    }),
    { selector: ({ name }) => name, minLength: 1, maxLength: 4 },
  )
  .map((rows) =>
    rows.map(({ name, priority, grace, remark }) =>
      live(name, { priority, terminationGracePeriodSeconds: grace, remark }),
    ),
  );

test("every layout and encoding gives the same pods", () => {
  fc.assert(
    fc.property(somePods, fc.constantFrom(...LAYOUTS), fc.constantFrom(...ENCODINGS), (pods, layOut, encode) => {
      expect(read(encode(layOut(pods))).pods.map(({ name, priority, graceMs }) => [name, priority, graceMs])).toEqual(
        pods.map(({ metadata, spec }) => [metadata.name, spec.priority, spec.terminationGracePeriodSeconds * 1000]),
      );
    }),
    SEEDED,
  );
});

test("damaged input is read or refused with a ConfigError, which never quotes it", () => {
  const damage = fc.constantFrom("", '"', "{", "]", ": ", "\n", "\t", "*a ", "&", "!x ", "\\", "\n- ", "\0");
  let refused = 0;
  fc.assert(
    fc.property(
      somePods,
      fc.constantFrom(...LAYOUTS),
      fc.nat(40),
      fc.nat(30),
      damage,
      (pods, layOut, back, cut, put) => {
        const text = layOut(pods);
        const at = text.indexOf(SECRET) - back;
        const message = failure(text.slice(0, at) + put + text.slice(at + cut));
        refused += Number(message !== undefined);
        expect(message ?? "").not.toMatch(/hunter|PASSWORD/);
      },
    ),
    { ...SEEDED, numRuns: 400 },
  );
  expect(refused).toBeGreaterThan(100);
});

test("any value in any field of a pod is read or refused", () => {
  const paths = [
    ...["name", "uid", "labels", "annotations", "ownerReferences"].map((key) => ["metadata", key]),
    ...["nodeName", "volumes", "containers", "priority", "priorityClassName"].map((key) => ["spec", key]),
    ["status", "phase"],
  ];
  fc.assert(
    fc.property(fc.constantFrom(...paths), fc.jsonValue(), ([part, key], value) => {
      const pod = live("a");
      pod[part][key] = value;
      expect(failure(pod) ?? `in: ${read(pod).pods.length} read`).toMatch(/^in: (1 read|pod number 1|none of its)/);
    }),
    SEEDED,
  );
});

const LONG = Array.from({ length: 120 }, (_, at) => live(`p${at}`, { remark: `- x\n${"y".repeat(10_000)}\nz: 1` }));
const indented = (value) => stringify(value, { indent: 4, aliasDuplicateObjects: false });

test.each([
  ["as kubectl prints it", yaml(list(LONG))],
  ["indented, with comments", `# saved\n---\n${indented(list(LONG)).replaceAll("    - api", "# a pod\n    - api")}`],
  ["in several documents", [LONG.slice(0, 7), LONG.slice(7)].map((some) => indented(list(some))).join("---\n")],
  ["with its items last", indented({ kind: "List", metadata: {}, items: LONG })],
  ["in flow style", stringify(list(LONG), { collectionStyle: "flow" })],
  ["as JSON", JSON.stringify(list(LONG), undefined, "\t")],
  ["as jq prints it", LONG.map((pod) => JSON.stringify(pod, undefined, 2)).join("\n")],
])("a long list %s gives the same pods, and the line of a fault", (_, text) => {
  expect(text.length).toBeGreaterThan(2 ** 20);
  const line = text.slice(0, text.indexOf("p100")).split("\n").length;
  for (const encode of ENCODINGS) {
    expect(read(encode(text))).toEqual(read(list(LONG)));
    expect(failure(encode(text.replace(/"?p100"?/, "@")))).toMatch(`in:${line}: this is not valid`);
  }
});

test("pods may share their parts through an anchor", () => {
  const { spec } = live("a", { priority: 7 });
  const pods = Array.from({ length: 300 }, (_, at) => ({ ...live(`p${at}`), spec }));
  const text = stringify(list(pods));
  expect(text).toContain("spec: *");
  expect(read(text)).toEqual(read(list(pods)));
  expect(read(text.replace(/spec: (\*\w+)/g, "spec: { <<: $1, priority: 7 }"))).toEqual(read(list(pods)));
});

test("manifests are planned as running, with what the API server would fill in", () => {
  const { pods, notes, node } = read([
    manifest("plain"),
    manifest("node", { priorityClassName: "system-node-critical" }),
    manifest("cluster", { priorityClassName: "system-cluster-critical", terminationGracePeriodSeconds: 0 }),
    manifest("gold", { priorityClassName: "gold" }),
    manifest("lost", { priorityClassName: "lost" }),
    { kind: "PriorityClass", metadata: { name: "gold" }, value: 7 },
  ]);
  expect(pods.map(({ name, priority, graceMs, started }) => [name, priority, graceMs, started])).toEqual([
    ["plain", 0, 30_000, true],
    ["node", 2_000_001_000, 30_000, true],
    ["cluster", 2_000_000_000, 0, true],
    ["gold", 7, 30_000, true],
    ["lost", 0, 30_000, true],
  ]);
  expect([node, notes]).toEqual([
    undefined,
    [/not pods: 1 object/, /no status: 5 pods/, /priority 0.*: 1 pod/].map((pattern) => expect.stringMatching(pattern)),
  ]);
});

test("a node's name picks its pods, and a pod that is listed twice counts once", () => {
  const pods = [live("a"), live("b", { nodeName: "n2" }), live("c", { nodeName: undefined }, "Pending"), live("a")];
  expect(read(pods, "n1")).toMatchObject({
    node: "n1",
    pods: [{ name: "a" }],
    notes: [expect.stringContaining("or on none: 2 pods"), expect.stringContaining("listed again")],
  });
  expect(failure(pods)).toMatch("add --node-name with one of: n1, n2");
  expect(failure(pods, "n3")).toMatch("no pod of n3; give --node-name one of: n1, n2");
});

test.each([
  [" \n", "it is empty"],
  [list([]), "it holds no pods;"],
  [{ kind: "Deployment", spec: { template: manifest("a") } }, "no pods, only 1 other object"],
  ["NAME   READY   STATUS\nweb    1/1     Running\n", "output for people"],
  ["NAMESPACE   NAME   READY\nns   web    1/1\n", "output for people"],
  ["Name:             web\nNamespace:        ns\n", "output for people"],
  ["No resources found in default namespace.\n", "not a list of pods"],
  [yaml(list([live("a")])).replace("kind: List\n", ""), "seems to be cut off"],
  [Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0]), "not a text file"],
  [
    [live("a"), live("b", { terminationGracePeriodSeconds: "60s" })],
    "pod number 2: spec.terminationGracePeriodSeconds",
  ],
  [live("a", { nodeName: undefined }, "Pending"), "none of its pods is bound"],
  [live("a", {}, "running"), "status.phase must be one of"],
  ["kind: Pod\nspec: *gone\n", "in:2: this alias has no anchor"],
  ["&pod { kind: Pod, spec: *pod }", "in: its aliases stand for too much"],
  [JSON.stringify(list([live("a")]), undefined, 2).slice(0, 60), "in:5: this is not valid JSON or YAML"],
  ["[".repeat(20_000), "not valid JSON or YAML"],
])("unusable input %# is refused with its cause", (input, cause) => {
  expect(failure(input)).toMatch(cause);
});
