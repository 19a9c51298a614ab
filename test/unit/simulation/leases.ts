import { Refusal } from "../../../src/base/errors.ts";
import { FIELD_MANAGER } from "../../../src/kube/client.ts";
import { KubeLeases, microTime, STEP_LABEL } from "../../../src/kube/leases.ts";

const KUBELET = "kubelet";
const toTheSecond = (time) => new Date(Math.floor(time.getTime() / 1000) * 1000);

/** A node's Lease as the API server holds it, with the server's record of who wrote what and when. */
export class SimLease {
  labels = {};
  annotations = {};
  renewTime;
  renewedBy;
  #writtenAt = new Map();
  #serverClock;
  #json;

  constructor(name, serverClock) {
    this.name = name;
    this.#serverClock = serverClock;
    this.renewByKubelet(serverClock.wallTime());
  }

  get step() {
    return this.labels[STEP_LABEL] ?? undefined;
  }

  renewByKubelet(time) {
    this.patch({ spec: { renewTime: microTime(time) } }, KUBELET);
  }

  patch({ metadata, spec }, manager = FIELD_MANAGER) {
    Object.assign(this.labels, metadata?.labels);
    Object.assign(this.annotations, metadata?.annotations);
    if (spec) Object.assign(this, { renewTime: spec.renewTime, renewedBy: manager });
    this.#writtenAt.set(manager, toTheSecond(this.#serverClock.wallTime()));
    if (this.step === undefined && this.renewedBy !== FIELD_MANAGER) this.#writtenAt.delete(FIELD_MANAGER);
    this.#json = undefined;
  }

  get json() {
    const { name, labels, annotations, renewTime } = this;
    return (this.#json ??= JSON.stringify({
      metadata: {
        name,
        labels,
        annotations,
        managedFields: [...this.#writtenAt].map(([manager, time]) => ({
          manager,
          time,
          fieldsV1: manager === this.renewedBy ? { "f:spec": { "f:renewTime": {} } } : {},
        })),
      },
      spec: { renewTime, leaseDurationSeconds: 40 },
    }));
  }
}

/** The real adapter, before an API that selects by label and pages as the real one does. */
export function leasesPort(node, process, { write, read }) {
  const api = {
    request: ({ body, signal }) => write(signal, () => node.writeLease(body)),
    async stream({ query, signal }) {
      const response = await read(signal, () => listLeases(node.leasesOfCluster(), query, node.serverClock));
      if (!response) throw Object.assign(new Refusal("forbidden"), { statusCode: 403 });
      return response;
    },
  };
  return new KubeLeases(api, node.name, process.clock);
}

function listLeases(leases, { labelSelector, limit, continue: after = "" }, serverClock) {
  const [, operator = "notin", values = ""] = /(in|notin) \((.*)\)$/.exec(labelSelector) ?? [];
  const steps = values.split(",");
  const found = leases.filter(({ name, step }) => name > after && steps.includes(step) === (operator === "in"));
  const page = found.slice(0, Number(limit));
  // The server stops at a full page, without looking whether any Lease behind it matches.
  const next = page.length === Number(limit) && page.at(-1) !== leases.at(-1) ? page.at(-1).name : undefined;
  const body = `{"metadata":${JSON.stringify({ continue: next })},"items":[${page.map(({ json }) => json)}]}`;
  return {
    headers: { date: serverClock.wallTime().toUTCString() },
    async *[Symbol.asyncIterator]() {
      yield body;
    },
  };
}
