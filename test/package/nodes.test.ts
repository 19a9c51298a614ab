import { once } from "node:events";
import { createServer } from "node:https";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { summarise, SUMMARY_ANNOTATION } from "../../src/fleet/last-shutdown.ts";
import { createAuthority } from "../lab/pki.ts";
import { ago, leaseObject, nodeObject } from "../unit/fleet/objects.ts";
import { killedPod, shutdownReport } from "../unit/report/samples.ts";
import { serve } from "../unit/support/temporary.ts";
import { useBuiltCli } from "./built-cli.ts";

const { cli, file, folder, onTerminal } = useBuiltCli();
const HEALTHY = JSON.stringify({ kind: "NodeList", items: [nodeObject("n")] });

let ca;
beforeAll(async () => void (ca = await createAuthority(join(folder, "pki"))));

const kubeconfig = (cluster, user = {}, name = "mock") => ({
  clusters: [{ name, cluster }],
  users: [{ name, user }],
  contexts: [{ name, context: { cluster: name, user: name } }],
  "current-context": name,
});

/** Serves plain HTTP, and is the user's default cluster. `answer` returns a status code, a body and headers. */
async function mock(answer) {
  const { port, requests } = await serve((request, response) => {
    const [code, body = {}, headers] = answer(request, new URL(request.url, "http://mock").searchParams);
    response.writeHead(code, headers).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  file(".kube/config", kubeconfig({ server: `http://127.0.0.1:${port}` }, { token: "hunter2" }));
  return requests;
}

/** Serves TLS, and notes who each caller was. */
async function secureMock() {
  const callers = [];
  const options = { ...(await ca.issue("server", "/CN=mock", "127.0.0.1")), ca: ca.cert, requestCert: true };
  const server = createServer({ ...options, rejectUnauthorized: false }, ({ url, headers, socket }, response) => {
    if (url.includes("/leases")) return void response.end('{"items": []}');
    callers.push(headers.authorization ?? socket.getPeerCertificate().subject?.CN);
    response.end(HEALTHY);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const address = `https://127.0.0.1:${server.address().port}`;
  return { callers, cluster: { server: address, "certificate-authority-data": btoa(ca.cert) } };
}

test("5,000 nodes are paged through in a small heap, past a 429 and an expired list", async () => {
  const images = Array.from({ length: 50 }, (_, index) => ({ names: [`registry/${index}`.padEnd(400, "x")] }));
  const faults = new Map([
    ["1000", [429, {}, { "retry-after": "1" }]],
    ["2500", [410]],
  ]);
  const requests = await mock(({ url }, query) => {
    if (url.includes("/leases")) return [200, { items: [] }];
    const [from, limit] = [Number(query.get("continue")), Number(query.get("limit"))];
    const fault = faults.get(String(from));
    if (faults.delete(String(from))) return fault;
    const items = Array.from({ length: limit }, (_, at) => ({
      ...nodeObject(`node-${from + at}`, from + at === 4999 ? { ready: "False" } : {}),
      images,
    }));
    return [200, { kind: "NodeList", items, metadata: { continue: from + limit < 5000 ? String(from + limit) : "" } }];
  });
  // The nodes come to 100 MB.
  const { status, stdout } = await cli(["nodes", "-o", "json"], { env: { NODE_OPTIONS: "--max-old-space-size=80" } });
  const { nodes } = JSON.parse(stdout);
  expect([status, nodes.length, new Set(nodes.map(({ name }) => name)).size, requests.length]).toEqual([
    1, 5000, 5000, 20,
  ]);
  expect(requests.filter(({ url }) => url.includes("/pods")).map(({ url }) => url)).toEqual([
    expect.stringContaining("node-4999"),
  ]);
  expect(nodes.filter(({ problems }) => problems.length > 0)).toMatchObject([{ name: "node-4999" }]);
  expect(requests.filter(({ method, headers }) => method !== "GET" || headers.authorization)).toEqual([]);
});

test("a healthy cluster exits 0, has colour only on a terminal, and needs no agent configuration", async () => {
  await mock(({ url }) => [200, url.includes("/leases") ? { items: [] } : HEALTHY]);
  expect(await cli(["nodes", "--config", "absent.yaml"])).toEqual({
    status: 0,
    stdout: [
      "NODE  READY  AGENT  VERSION  SHUTDOWN  DRILL  NOTES",
      "n     True   armed  1.2.3    -         -",
      "",
      "1 node in mock: 1 up, 1 armed, 1 in service. No problems.\n",
    ].join("\n"),
    stderr: "",
  });
  expect((await onTerminal("nodes")).stdout).toContain("\x1b[32marmed");
});

test.each([
  ["True", 0, "down  tainted  node.kubernetes.io/not-ready:NoExecute", 1],
  ["False", 1, "--repair is refused: every node is down", 0],
])("beside a node whose Ready is %s, --repair exits %i", async (ready, status, text, writes) => {
  const down = nodeObject("down", { ready: "False" });
  const requests = await mock(({ url, body }) =>
    url.includes("/down")
      ? [200, { ...down, spec: body.spec }]
      : [200, { items: [nodeObject("other", { ready }), down] }],
  );
  const result = await cli(["nodes", "--repair"]);
  expect([result.status, result.stdout + result.stderr]).toEqual([status, expect.stringContaining(text)]);
  expect(requests.filter(({ method }) => method === "PATCH")).toHaveLength(writes);
});

test("--node-name narrows a repair, whose refusal still looks at every node; an unknown name repairs none", async () => {
  const [one, two] = ["one", "two"].map((name) => nodeObject(name, { ready: "False" }));
  const requests = await mock(({ url, body }) =>
    url.includes("/one") ? [200, { ...one, spec: body.spec }] : [200, { items: [nodeObject("up"), one, two] }],
  );
  for (const name of ["three", ""]) {
    expect(await cli(["nodes", "--repair", "--node-name", name])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(`no node "${name}"`),
    });
  }
  expect((await cli(["nodes"], { env: { KSA_NODE_NAME: "" } })).stdout).toContain("3 nodes");
  const { status, stdout } = await cli(["nodes", "--repair", "--node-name", "one", "-o", "json"]);
  expect([status, JSON.parse(stdout).nodes.map(({ name }) => name)]).toEqual([0, ["one"]]);
  expect(requests.filter(({ method }) => method === "PATCH").map(({ url }) => url)).toEqual([
    expect.stringContaining("/nodes/one"),
  ]);
});

test("--repair leaves a node that is late from a cluster shutdown alone, unless it is named or that cannot be seen", async () => {
  const late = nodeObject("late", { ready: "Unknown", annotations: { "kubelet-shutdown-agent/cordoned": "" } });
  let leases = [200, { items: [leaseObject("late", "done", { cluster: true })] }];
  const requests = await mock(({ url, body }) => {
    if (url.includes("/leases")) return leases;
    return url.includes("/nodes/late")
      ? [200, { ...late, spec: body.spec }]
      : [200, { items: [nodeObject("up"), late] }];
  });
  const repair = async (...flags) => {
    const { stdout } = await cli(["nodes", "--repair", ...flags]);
    return [stdout, requests.splice(0).filter(({ method }) => method !== "GET").length];
  };
  expect(await repair()).toEqual([
    expect.stringMatching(
      /not-back: 1 node[^]*kubectl --context=mock taint nodes late [^]*late +skipped +its pods wait/,
    ),
    0,
  ]);
  expect(await repair("--node-name", "late")).toEqual([expect.stringMatching(/late +tainted/), 1]);
  leases = [403, { message: "no" }];
  expect(await repair()).toEqual([expect.stringMatching(/A node that is off may show as up[^]*403/), 1]);
});

test("--strict exits 1 for what is no problem without it, and says why", async () => {
  const cordoned = nodeObject("b", { cordoned: true, annotations: { "kubelet-shutdown-agent/cordoned": ago(5) } });
  await mock(({ url }) => [200, { items: url.includes("/leases") ? [] : [nodeObject("a"), cordoned] }]);
  expect((await cli(["nodes"])).status).toBe(0);
  expect((await cli(["nodes", "--strict", "--node-name", "a"])).status).toBe(0);
  const { status, stdout } = await cli(["nodes", "--strict"]);
  expect([status, stdout.split("\n").slice(-5)]).toEqual([
    1,
    [
      "Not in service: 1 node",
      "  b: it still has the agent's cordon",
      "",
      "2 nodes in mock: 2 up, 2 armed, 1 in service. 1 not in service.",
      "",
    ],
  ]);
});

test("--strict fails for a cluster with no nodes", async () => {
  await mock(() => [200, { items: [] }]);
  expect([(await cli(["nodes"])).status, (await cli(["nodes", "--strict"])).status]).toEqual([0, 1]);
});

test.each([
  ["a Lease that is fresh by the server's clock", 200, "2001-01-01T00:00:55Z", 0],
  ["a Lease that has run out", 200, "2001-01-01T00:00:00Z", 1],
  ["no right to list Leases", 403, "", 0],
  ["Leases that cannot be listed just now", 418, "", 1],
])("--strict, for a Ready node and %s", async (_, code, renewTime, status) => {
  const leases = [
    code,
    { items: [{ metadata: { name: "n" }, spec: { renewTime } }] },
    { date: "Mon, 01 Jan 2001 00:01:00 GMT" },
  ];
  await mock(({ url }) => (url.includes("/leases") ? leases : [200, HEALTHY]));
  const result = await cli(["nodes", "--strict", "-o", "json"]);
  expect([result.status, JSON.parse(result.stdout).allInService]).toEqual([status, status === 0]);
  const plain = await cli(["nodes", "-o", "json"]);
  expect([plain.status, JSON.parse(plain.stdout).counts.up]).toEqual([0, code === 200 && status === 1 ? 0 : 1]);
});

test("--wait does not trust a Lease from before a 503 that one look has outlasted", async () => {
  const lease = { metadata: { name: "n" }, spec: { renewTime: ago(0) } };
  const answers = [[503]];
  await mock(({ url }) => answers.shift() ?? [200, url.includes("/leases") ? { items: [lease] } : HEALTHY]);
  expect(await cli(["nodes", "--wait", "1s"])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("old news"),
  });
});

test("--wait outlasts a refusal and a node that is late, and prints one result", async () => {
  const answers = [[403], [200, { items: [nodeObject("n", { status: { returning: true } })] }]];
  await mock(({ url }) => (url.includes("/leases") ? [200, { items: [] }] : (answers.shift() ?? [200, HEALTHY])));
  const { status, stdout, stderr } = await cli(["nodes", "--wait", "1m", "-o", "json"]);
  expect([status, JSON.parse(stdout).counts.inService]).toEqual([0, 1]);
  expect(stderr).toMatch(
    /^Waiting up to \d+s for the API: .*403.*\nWaiting up to \d+s for n: its agent is still returning it to service\n$/,
  );
});

test.each([
  [["--wait", "300"], "Write a unit, as in 300s"],
  [["--wait", "1h", "--repair"], "cannot be used with"],
  [["--wait", "1h", "--node-name", "typo"], 'no node "typo"'],
  [["--wait", "1h", "--context", "typo"], "no context typo"],
])("nodes %j is refused at once", async (flags, message) => {
  await mock(() => [200, HEALTHY]);
  expect(await cli(["nodes", ...flags])).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});

test("report --node-name shows the cluster's summary in every format, and reads a saved one", async () => {
  const report = shutdownReport({ outcome: "degraded", pods: [killedPod("slow")] });
  const status = { lastShutdown: { outcome: "degraded", at: report.startedAt } };
  const node = nodeObject("n", { status, annotations: { [SUMMARY_ANNOTATION]: summarise(report) } });
  const requests = await mock(() => [200, { items: [node] }]);
  const starts = {
    text: "Shutdown of n: degraded (1 pod killed)\n",
    markdown: "## Shutdown of `n`: degraded",
    html: "<!doctype html>",
    json: '{\n  "isSummary": true',
    yaml: "isSummary: true",
  };
  const shown = {};
  for (const [format, start] of Object.entries(starts)) {
    const { status, stdout } = await cli(["report", "--node-name", "n", "-o", format]);
    expect([status, (shown[format] = stdout).slice(0, start.length), stdout]).toEqual([
      0,
      start,
      expect.stringContaining("shop/slow"),
    ]);
  }
  expect(requests[0].url).toContain("fieldSelector=metadata.name%3Dn");
  expect((await cli(["report", file("summary.yaml", shown.yaml), "--node-name", "other"])).stdout).toBe(shown.text);
});

test.each([
  [["--node-name", "typo"], {}, 2, 'no node "typo"'],
  [["--node-name", "n"], {}, 1, "n has had no shutdown"],
  [["--node-name", "n", "--list"], {}, 2, "with no id or --list"],
  [["--node-name", "n"], { KUBECONFIG: "absent" }, 2, "needs root on n itself, and the cluster cannot be asked"],
])("report %j with %j exits %i", async (flags, env, status, message) => {
  await mock(() => [200, HEALTHY]);
  expect(await cli(["report", ...flags], { env })).toEqual({
    status,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("JSON carries a node's words whole, and none that a terminal would obey", async () => {
  const problem = "\u009b2J\u202eé";
  await mock(() => [200, { items: [nodeObject("n", { status: { state: "unarmed", problem } })] }]);
  const { stdout } = await cli(["nodes", "-o", "json"]);
  expect([JSON.parse(stdout).nodes[0].note, stdout]).toEqual([problem, expect.stringMatching(/^[\n -~]*$/)]);
});

test.each([
  [[401], "log in again"],
  [[403, { message: "no\x1b[2J" }], "403 no\\u001b[2J; use credentials that may list nodes"],
  [[200, "<html>"], "the answer is not JSON"],
  [[200, {}], "not a list of nodes"],
  [[200, { items: [], metadata: { continue: "again" } }], "the same page again"],
])("the answer %j exits 1", async (answer, message) => {
  await mock(() => answer);
  expect(await cli(["nodes"])).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(message) });
});

test("the kubeconfig is found and merged as by kubectl", async () => {
  const { cluster, callers } = await secureMock();
  file(".kube/config", kubeconfig(cluster, { token: "home" }));
  file("one/token", "first\n");
  const first = file("one/config", { users: [{ name: "mock", user: { tokenFile: "token" } }] });
  const second = file(
    "two/config",
    kubeconfig({ server: cluster.server, "certificate-authority": "../pki/ca.crt" }, { token: "second" }),
  );
  const third = file("third", kubeconfig(cluster, { token: "third" }, "other"));
  const env = { KUBECONFIG: ["absent", first, "", file("empty", ""), second, third].join(":") };
  await cli(["nodes"]);
  await cli(["nodes"], { env });
  await cli(["nodes", "--context", "other"], { env });
  await cli(["nodes"], { env: { ...env, KSA_KUBECONFIG: second } });
  expect(callers).toEqual(["home", "first", "third", "second"].map((token) => `Bearer ${token}`));
});

test("a server that the kubeconfig's authority has not signed gets no token", async () => {
  const { cluster, callers } = await secureMock();
  file(".kube/config", kubeconfig({ server: cluster.server }, { token: "hunter2" }));
  expect([await cli(["nodes"]), callers]).toMatchObject([
    { status: 1, stderr: expect.stringContaining("certificate") },
    [],
  ]);
});

test("an exec plugin runs once, can prompt, and gives a token or a certificate", async () => {
  const { cluster, callers } = await secureMock();
  const plugin = file("login/plugin", '#!/bin/sh\necho "$1 $KUBERNETES_EXEC_INFO" >&2\nprintf %s "$ANSWER"', 0o755);
  const withAnswer = (answer) => {
    const env = [{ name: "ANSWER", value: answer }];
    const exec = {
      apiVersion: "client.authentication.k8s.io/v1",
      command: `../${plugin}`,
      args: ["hello"],
      env,
      provideClusterInfo: true,
    };
    file(".kube/config", kubeconfig(cluster, { exec }));
    return cli(["nodes"]);
  };
  const { stderr } = await withAnswer('{"status":{"token":"fresh"}}');
  expect(JSON.parse(stderr.replace(/^hello /, ""))).toEqual({
    apiVersion: "client.authentication.k8s.io/v1",
    kind: "ExecCredential",
    spec: { interactive: false, cluster },
  });
  const { cert, key } = await ca.issue("user", "/CN=certified");
  await withAnswer(JSON.stringify({ status: { clientCertificateData: cert, clientKeyData: key } }));
  expect(callers).toEqual(["Bearer fresh", "certified"]);

  const garbled = await withAnswer("hunter2");
  expect(garbled).toMatchObject({ status: 1, stderr: expect.stringContaining("printed no token or certificate") });
  expect(garbled.stderr).not.toContain("hunter2");
});

test.each([
  ["is absent", () => undefined, 2, "there is no kubeconfig at bad"],
  ["is not YAML", () => "users:\n- user:\n    token: hunter2\n  bad: [\n", 2, "this is not valid YAML"],
  ["is something else", () => "hunter2", 2, "this is not a kubeconfig"],
  ["is empty", () => "", 2, "there is no context"],
  [
    "has no current context",
    (cluster) => ({ ...kubeconfig(cluster), "current-context": "" }),
    2,
    "give --context one of: mock",
  ],
  ["has no server", () => kubeconfig({}), 2, "no cluster with a valid server"],
  ["lacks its user", (cluster) => ({ ...kubeconfig(cluster), users: [] }), 2, "a user that is not there"],
  [
    "names a lost key",
    (cluster) => kubeconfig(cluster, { "client-key": "lost.key" }),
    2,
    "lost.key, which cannot be read",
  ],
  [
    "names a lost plugin",
    (cluster) => kubeconfig(cluster, { exec: { command: "lost", installHint: "get it" } }),
    2,
    "(ENOENT); get it",
  ],
  [
    "names a plugin that fails",
    (cluster) => kubeconfig(cluster, { exec: { command: "false" } }),
    1,
    "false ended with 1",
  ],
])("a kubeconfig that %s is refused, and no other is tried", async (what, make, status, message) => {
  const { cluster, callers } = await secureMock();
  file(".kube/config", kubeconfig(cluster));
  const name = `bad-${what.replaceAll(" ", "-")}`;
  if (make(cluster) !== undefined) file(name, make(cluster));
  const result = await cli(["nodes", "--kubeconfig", name]);
  expect([result, callers]).toMatchObject([{ status, stdout: "", stderr: expect.stringContaining(message) }, []]);
  expect(result.stderr).not.toContain("hunter2");
});
