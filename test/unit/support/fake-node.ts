import { vi } from "vitest";
import { Agent } from "../../../src/agent/agent.ts";
import { PodGone } from "../../../src/base/errors.ts";
import { HostKubelet } from "../../../src/host/host-kubelet.ts";
import { LEASE_PAGE_SIZE } from "../../../src/model/leases.ts";
import { PodCache } from "../../../src/state/pod-cache.ts";
import { WebhookCache } from "../../../src/state/webhook-cache.ts";
import { FakeHooks } from "./fake-hooks.ts";
import { settingsOf, SITE } from "./pods.ts";

export const never = () => new Promise(() => {});

/** What the API's client throws for a 429 with Retry-After. */
export const throttled = (retryAfterMs) => Object.assign(new Error("429"), { statusCode: 429, retryAfterMs });

/** Makes the next `times` calls of `port[name]` fail. */
export function failNext(port, name, error, times = 1) {
  const real = port[name];
  port[name] = (...args) => (times-- > 0 ? Promise.reject(error) : real(...args));
}

/** Time that moves only through `advance`. */
export class FakeClock {
  #nowMs = 0;
  #sleepers = new Set();
  nowMs = () => this.#nowMs;
  wallTime = () => new Date(this.#nowMs);

  get sleeping() {
    return this.#sleepers.size;
  }

  sleep(ms, signal?) {
    return new Promise((resolve) => {
      const sleeper = {
        atMs: this.#nowMs + Math.max(0, ms),
        wake: () => (this.#sleepers.delete(sleeper), signal?.removeEventListener("abort", sleeper.wake), resolve()),
      };
      this.#sleepers.add(sleeper);
      if (signal?.aborted) sleeper.wake();
      else signal?.addEventListener("abort", sleeper.wake);
    });
  }

  async advance(ms) {
    const endMs = this.#nowMs + ms;
    for (;;) {
      await new Promise(setImmediate);
      const [next] = [...this.#sleepers].filter(({ atMs }) => atMs <= endMs).sort((a, b) => a.atMs - b.atMs);
      this.#nowMs = next?.atMs ?? endMs;
      if (!next) return;
      next.wake();
    }
  }
}

/**
 * A node behind the agent's ports. `history` lists what was done to it. A pod's `behaviour` says how its containers
 * act: `stopMs` after SIGTERM (Infinity ignores it), `signalDelayMs`, `state`, `code`, `preStop`, or `absent` from the runtime.
 */
export class FakeNode {
  clock = new FakeClock();
  history = [];
  reports = [];
  statuses = [];
  journal = [];
  containers = [];
  stored = new Map();
  api = "up";
  apiTie = "none";
  kubeletRuns = true;
  kubeletStartMs = 0;
  preparing = false;
  systemStopping = false;
  locked = false;
  limitMs = Infinity;
  record;
  /** Undefined without the reader role. */
  webhooks;
  peers;
  services = [];
  /** Gives the other nodes' Leases as they are now. Undefined without the reader role. */
  peerLeases;
  /** What this node's Lease has been told: `atMs`, `step`, and the note's fields. */
  said = [];
  declarations = [];
  volumesInUse = [];
  /** From the first delisting. */
  detachMs = 0;
  #listener;

  constructor(pods, file = {}) {
    this.cache = new PodCache([], this.clock, () => {});
    for (const pod of pods) this.bind(pod);
    this.ports = {
      settings: settingsOf(file),
      site: { ...SITE, nodeName: "node", bootId: "boot-1", bootedAtMs: 0, agentVersion: "0" },
      clock: this.clock,
      log: { info() {}, warn() {}, error() {} },
      pods: this.cache,
      logind: this.#logind(),
      kubelet: this.#kubelet(),
      runtime: this.#runtime(),
      podApi: this.#podApi(),
      nodeApi: this.#nodeApi(),
      clusterApi: {
        webhooks: async () => this.webhooks,
        peers: async () => this.peers,
        services: async (namespace) => this.services?.filter((service) => service.namespace === namespace),
        followEndpoints: async () => {},
      },
      leases: this.#leases(),
      declarations: { take: async () => this.declarations.shift() },
      webhooks: new WebhookCache([], () => {}),
      podWatch: { restart: async () => {}, pause: () => this.#note("pause watch") },
      volumes: { list: async () => [], neverMounted: async () => [], stillMounted: async () => [] },
      hooks: (this.hooks = new FakeHooks(this.clock, (what) => this.#note(what))),
      journal: {
        read: () => [...this.journal],
        append: (entry) => this.journal.push(entry),
        clear: () => (this.journal = []),
      },
      store: {
        readShutdown: async () => this.record,
        writeShutdown: async (record) => void (this.record = record),
        clearShutdown: async () => void (this.record = undefined),
        writeDraft: async (report) => void (this.draft = report),
        writeReport: async (report) => void this.reports.push(report),
        readReport: async ({ startedAt }) =>
          [this.draft, ...this.reports].findLast((report) => report?.startedAt === startedAt),
      },
    };
  }

  bind({ behaviour = {}, ...pod }) {
    this.stored.set(pod.uid, pod);
    if (!behaviour.unwatched) this.cache.put(pod);
    if (!pod.started || behaviour.absent) return;
    for (const { name } of pod.containers) {
      this.containers.push({
        id: `${pod.name}/${name}`,
        sandboxId: pod.runtimeUid,
        podUid: pod.runtimeUid,
        pod,
        name,
        attempt: 0,
        state: "running",
        stopMs: 0,
        code: 0,
        ...behaviour,
      });
    }
  }

  async startAgent(watcher?) {
    this.stop = new AbortController();
    this.agent = new Agent(this.ports, (status) => this.statuses.push(status), watcher);
    this.exited = this.agent.run(this.stop.signal);
    await this.clock.advance(0);
    return this;
  }

  /** Announces a shutdown or, with false, its cancellation; then lets time pass. */
  async announce(preparing, ms) {
    this.#listener((this.preparing = preparing));
    await this.clock.advance(ms);
  }

  #note(what) {
    this.history.push({ atMs: this.clock.nowMs(), what });
  }

  did = (pattern) => this.history.map(({ what }) => what).filter((what) => pattern.test(what));
  at = (what) => this.history.find((entry) => entry.what === what)?.atMs;

  #logind() {
    return {
      onPreparing: (listener) => (this.#listener = listener),
      refresh: async () => this.#listener(this.preparing),
      isSystemStopping: async () => this.systemStopping,
      limitMs: async () => this.limitMs,
      raiseLimit: async () => this.limitMs,
      canUse: async () => true,
      uncoverLimit: async () => undefined,
      lock: async () => void (this.locked = true),
      unlock: async () => ((this.locked = false), this.#note("unlock")),
    };
  }

  #kubelet() {
    const unit = {
      state: async () => ({ stopped: !this.kubeletRuns, startQueued: false, lastStartMs: this.kubeletStartMs }),
      stop: async () => ((this.kubeletRuns = false), this.#note("kubelet stop")),
      start: async () => (
        (this.kubeletRuns = true),
        (this.kubeletStartMs = this.clock.nowMs()),
        this.#note("kubelet start")
      ),
    };
    return new HostKubelet(
      unit,
      {
        schedule: async () => void (this.timer = true),
        isScheduled: async () => this.timer === true,
        cancel: async () => void (this.timer = false),
      },
      () => this.apiTie,
    );
  }

  #runtime() {
    const find = (id) => this.containers.find((container) => container.id === id);
    const of = (uid) =>
      this.containers
        .filter(({ podUid }) => uid === undefined || podUid === uid)
        .map((container) => ({ ...container }));
    return {
      parallelStops: 8,
      name: async () => "fake",
      containers: async (uid) => of(uid),
      sandboxes: async (uid) =>
        of(uid).map(({ sandboxId, pod }) => ({
          id: sandboxId,
          pod: { ...pod, uid: pod.runtimeUid },
          ready: true,
          isStatic: pod.source !== "api",
          labels: pod.labels,
        })),
      forgetsAtBoot: async () => this.runtimeForgetsAtBoot === true,
      usesHostNetwork: async (id) => of(id)[0].pod.hostNetwork,
      hostPathsOf: async ({ id }) => find(id).pod.hostPaths,
      exitOf: async ({ id }) => ({ code: find(id).code, reason: "" }),
      runPreStop: async ({ id }) => this.#note(`hook ${id}`),
      stopSandbox: async (id) => this.#note(`teardown ${id}`),
      killContainer: async ({ id }) => {
        if (find(id).stopFails) throw new Error("the runtime gave up");
        Object.assign(find(id), { state: "exited", code: 137 });
        this.#note(`SIGKILL ${id}`);
      },
      removeContainer: async ({ id }) => {
        this.containers = this.containers.filter((container) => container.id !== id);
        this.#note(`remove container ${id}`);
      },
      stopContainer: async ({ id }, wantedMs, limitMs) => {
        const container = find(id);
        if (container.state !== "running") return;
        const { signalDelayMs = 0 } = container;
        if (signalDelayMs > 0) await this.clock.sleep(signalDelayMs);
        const graceMs = Math.min(wantedMs, limitMs - signalDelayMs);
        this.#note(`SIGTERM ${id}`);
        if (container.stopFails) throw new Error("the runtime gave up");
        await this.clock.sleep(Math.min(container.stopMs, graceMs));
        Object.assign(container, { state: "exited" }, container.stopMs > graceMs && { code: 137 });
        this.#note(`exit ${id}`);
      },
    };
  }

  async #request(what, signal) {
    if (this.apiTie === "lone-server" && !this.kubeletRuns) throw new Error("the API has stopped with the kubelet");
    if (this.api === "hanging") await this.clock.sleep(5000, signal);
    if (this.api !== "up" || signal.aborted) throw new Error(`the API is ${this.api}`);
    if (what) this.#note(what);
  }

  #leases() {
    const say = async (step, note, signal) => {
      await this.#request(undefined, signal);
      this.said.push({ atMs: this.clock.nowMs(), step, ...note });
    };
    return {
      say,
      withdraw: (signal) => say(undefined, {}, signal),
      list: async (steps, page = "0", signal) => {
        await this.#request(undefined, signal);
        const all = this.peerLeases?.().filter(({ step = "none" }) => steps.includes(step));
        const end = Number(page) + LEASE_PAGE_SIZE;
        return all && { leases: all.slice(Number(page), end), next: all.length > end ? String(end) : undefined };
      },
    };
  }

  #podApi() {
    const change = async (what, { uid, name }, signal, fields) => {
      await this.#request(`${what} ${name}`, signal);
      if (!this.stored.has(uid)) throw new PodGone();
      this.stored.set(uid, { ...this.stored.get(uid), ...fields });
      this.cache.put(this.stored.get(uid));
      return this.stored.get(uid);
    };
    return {
      list: async (signal) => (await this.#request("list", signal), [...this.stored.values()]),
      markUnready: (pod, _, signal) => change("mark", pod, signal, { mark: "stopped" }),
      unmark: (pod, signal) => change("unmark", pod, signal, { mark: undefined }),
      recordEnd: (pod, end, signal) =>
        change(end.phase ?? end.kind, pod, signal, {
          terminal: !end.inPlace,
          ...(end.deletedByAgent && { mark: "deleted" }),
        }),
      deleteGracefully: (pod, _, signal) => change("delete", pod, signal, { deleting: true }),
      deleteNow: async (pod, signal) => (
        await change("remove", pod, signal),
        this.stored.delete(pod.uid),
        this.cache.remove(pod.uid)
      ),
    };
  }

  #nodeApi() {
    const calls = [
      "cordon",
      "uncordon",
      "setShutdownCondition",
      "clearShutdownCondition",
      "setNotReady",
      "delistVolumes",
      "probeTainting",
      "addTaints",
      "removeOwnTaints",
      "renewLease",
      "emit",
    ];
    return {
      ...Object.fromEntries(calls.map((name) => [name, (...args) => this.#request(name, args.at(-1))])),
      volumesInUse: async (signal) => (await this.#request("volumesInUse", signal), this.volumesInUse),
      stillAttached: async (ids, signal) => {
        await this.#request("stillAttached", signal);
        return this.clock.nowMs() < this.at("delistVolumes") + this.detachMs ? ids : [];
      },
      isReadySince: async () => this.api === "up",
    };
  }
}

/** Gives a pod one volume, whose steps are mocks that succeed. */
export function giveVolume(node, podUid) {
  const volume = {
    id: "id",
    name: "pv",
    podUids: [podUid],
    mayBeListed: true,
    unpublish: vi.fn(),
    unstage: vi.fn(),
    forget: vi.fn(),
  };
  node.ports.volumes.list = async () => [volume];
  return volume;
}
