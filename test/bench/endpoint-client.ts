import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const INTERVAL_MS = 10;
const TIMEOUT_MS = 1000;

/** As kube-proxy chooses: the ready endpoints, or else those that are terminating but still serve. */
export function usableAddresses(slices) {
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  const ready = endpoints.filter(({ conditions }) => conditions.ready);
  const lastResort = endpoints.filter(({ conditions }) => conditions.serving && conditions.terminating);
  return (ready.length > 0 ? ready : lastResort).map(({ addresses }) => addresses[0]);
}

function succeeds(host, port) {
  return new Promise((resolve) => {
    if (host === undefined) return resolve(false);
    const request = http.get({ host, port, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) =>
      response.resume().on("close", () => resolve(response.complete && response.statusCode === 200)),
    );
    request.on("error", () => resolve(false));
  });
}

/**
 * Sends requests to a Service's endpoints in rotation until `signal`, each on a new connection and none of them twice.
 * It does not wait for answers, so an endpoint that hangs gets its full share.
 */
export async function sendRequests(controlPlane, service, port, signal) {
  const path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
  const slices = new Map();
  const note = (change, slice) => {
    if (change === "DELETED") slices.delete(slice.metadata.uid);
    else if (slice.metadata.labels["kubernetes.io/service-name"] === service) slices.set(slice.metadata.uid, slice);
  };
  await controlPlane.watch(path, note, signal);
  for (const slice of (await controlPlane.get(path)).items) note("ADDED", slice);

  const answers = [];
  while (!signal.aborted) {
    const addresses = usableAddresses([...slices.values()]);
    answers.push(succeeds(addresses[answers.length % addresses.length], port));
    await sleep(INTERVAL_MS);
  }
  return { sent: answers.length, failed: (await Promise.all(answers)).filter((succeeded) => !succeeded).length };
}
