import { beforeAll, expect, test } from "vitest";
import { startKubeProxy, waitUntilRouted } from "../lab/kube-proxy.ts";
import { waitFor } from "../lab/shell.ts";
import { SERVER_PORT, serving, Traffic, WEB_SERVER, webService } from "../lab/traffic.ts";
import { deployment, pod } from "../lab/workloads.ts";
import { grantReaderRole } from "./admission.ts";
import { beginScenario, explainFailures, withNodes } from "./scenario.ts";

explainFailures();
withNodes(2);

const SERVICES = ["cart", "login", "news", "search"];
/** On node-a. Each Service has one more on node-b. */
const REPLICAS = 3;
const ENDPOINTS = SERVICES.length * (REPLICAS + 1);
/** Half its default, which leaves a slow machine room. `npm run bench -- requests` has the default. */
const SYNC_PERIOD = "--iptables-min-sync-period=500ms";
const PATIENCE_MS = 15_000;

let s;
let requests;

beforeAll(async () => {
  s = await beginScenario();
  await grantReaderRole(s);
  await startKubeProxy(s.otherNode, SYNC_PERIOD);
  const nodeSelector = { "kubernetes.io/hostname": s.node.name };
  const objects = SERVICES.flatMap((name) => [
    webService(name),
    serving(name, deployment(name, { ...WEB_SERVER, replicas: REPLICAS, nodeSelector })),
    serving(name, pod(`${name}-standby`, { ...WEB_SERVER, nodeName: s.otherNode.name })),
  ]);
  await s.start(SERVICES.length * REPLICAS, ...objects);
  await waitUntilRouted(s.otherNode, SERVER_PORT, ENDPOINTS);

  const traffic = await Traffic.start(s.otherNode, s.namespace, PATIENCE_MS);
  const answerers = () => new Set(traffic.requests.flatMap(({ pod }) => pod ?? []));
  await waitFor("an answer from every pod", () => answerers().size === ENDPOINTS);
  await s.powerOff();
  const afterwards = () => traffic.requests.filter(({ sentMs }) => sentMs > s.host("OFF"));
  await waitFor("requests after the power-off", () => afterwards().length >= 100);
  requests = (await traffic.stop()).filter(({ sentMs }) => sentMs >= s.powerOffMs);
});

test("no request is lost when a node with most of the Services' pods powers off", () => {
  expect(requests.filter(({ failure }) => failure)).toEqual([]);
});

test("every Service goes on with its pod on the other node", () => {
  const answerers = new Set(requests.filter(({ sentMs }) => sentMs > s.host("OFF")).map(({ pod }) => pod));
  expect(answerers).toEqual(new Set(SERVICES.map((name) => `${name}-standby`)));
});
