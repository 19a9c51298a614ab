/** Leases of nodes that do not exist, written as their kubelets and agents would write them. */
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../../src/base/clock.ts";
import { ApiClient } from "../../src/kube/client.ts";
import { KubeLeases, LEASES_PATH, microTime } from "../../src/kube/leases.ts";

const KUBELET_INTERVAL_MS = 10_000;
const AGENT_INTERVAL_MS = 2000;
const NOTE = { budgetMs: 100_000 };
const LABEL = "bench-crowd";
const AT_ONCE = 16;

export class Crowd {
  /** Renewals that the API has confirmed. */
  renewals = 0;
  failures = 0;
  #controlPlane;
  #members;
  #stop = new AbortController();
  #loops = [];

  /** All are armed, and nothing renews them yet. `model` is a real node's Lease. */
  static async gather(controlPlane, count, model) {
    const self = new Crowd();
    const api = new ApiClient(controlPlane.adminKubeconfig, "bench", systemClock);
    self.#controlPlane = controlPlane;
    self.#members = Array.from({ length: count }, (_, index) => {
      const name = `worker-${String(index).padStart(4, "0")}`;
      return { name, leases: new KubeLeases(api, name, systemClock) };
    });
    await self.#each(async ({ name, leases }) => {
      await controlPlane.send("POST", `${LEASES_PATH}?fieldManager=kubelet`, {
        metadata: { name, labels: { [LABEL]: "" }, ownerReferences: model.metadata.ownerReferences },
        spec: { ...model.spec, holderIdentity: name },
      });
      await leases.say("armed", NOTE, AbortSignal.timeout(30_000));
    });
    return self;
  }

  async #each(work) {
    const queue = this.#members.values();
    const worker = async () => {
      for (const member of queue) await work(member);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, worker));
  }

  /** Spread evenly over the interval. A member whose write is late skips none, and sends no second one meanwhile. */
  async #repeat(intervalMs, write) {
    await this.rest();
    const { signal } = (this.#stop = new AbortController());
    this.#loops = this.#members.map(async (member, index) => {
      for (let dueMs = performance.now() + (intervalMs * index) / this.#members.length; ;) {
        while (!signal.aborted && performance.now() < dueMs) await sleep(Math.min(1000, dueMs - performance.now()));
        if (signal.aborted) return;
        dueMs = performance.now() + intervalMs;
        await write(member).then(
          () => this.renewals++,
          () => this.failures++,
        );
      }
    });
  }

  stayInService() {
    return this.#repeat(KUBELET_INTERVAL_MS, ({ name }) =>
      this.#controlPlane.patch(`${LEASES_PATH}/${name}?fieldManager=kubelet`, {
        spec: { renewTime: microTime(new Date()) },
      }),
    );
  }

  /** `stepOf(isLast)` is asked at each renewal. */
  shutDown(stepOf) {
    const startMs = performance.now();
    return this.#repeat(AGENT_INTERVAL_MS, (member) => this.#say(member, stepOf, performance.now() - startMs));
  }

  /** One write by each. */
  standAt(stepOf) {
    return this.#each((member) => this.#say(member, stepOf, 0));
  }

  async #say(member, stepOf, elapsedMs) {
    const step = stepOf(member === this.#members.at(-1));
    const note = { ...NOTE, cluster: true, elapsedMs: Math.round(elapsedMs) };
    await member.leases.say(step, note, new AbortController().signal);
    if (member.step !== step) Object.assign(member, { step, sinceMs: performance.now() });
  }

  countAt(step) {
    return this.#members.filter((member) => member.step === step).length;
  }

  /** When the API confirmed the latest change of step. */
  get lastChangeMs() {
    return Math.max(...this.#members.map(({ sinceMs }) => sinceMs));
  }

  async rest() {
    this.#stop.abort();
    await Promise.all(this.#loops);
  }

  async disperse() {
    await this.rest();
    await this.#controlPlane.send("DELETE", `${LEASES_PATH}?labelSelector=${LABEL}`);
  }
}
