import pLimit from "p-limit";
import { childAbort } from "../base/abort.ts";
import { endsBy, resultWithin } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { ReadyEndpoints, Service } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";
import { matches } from "../plan/selector.ts";
import { shortCapMs } from "./api-writes.ts";
import type { ShutdownBasis } from "./context.ts";

/** Taken for the EndpointSlice controller's lag where that cannot be seen. */
export const CONTROLLER_LAG_MS = 200;
/** By default the controller makes 20 writes a second, and each Service takes one. */
const LAG_PER_SERVICE_MS = 50;
/** A controller that withdraws none of the tier's endpoints for this long is not at work. */
const CONTROLLER_PATIENCE_MS = 2000;
/** kube-proxy rewrites its rules once a second at most, and that takes a moment too. */
const PROXY_LAG_MS = 1500;
/** The other connections are for the withdrawals. */
const READ_CONCURRENCY = 4;

/** Tells when requests have stopped coming to the pods of one tier. */
export class Traffic {
  readonly #basis: ShutdownBasis;
  readonly #scope: AbortController;
  /** By namespace. A list is undefined if it failed. */
  readonly #lists = new Map<string, Promise<Service[] | undefined>>();
  /** Those that select one of the pods, as far as they are known. */
  readonly #services: Service[] = [];
  readonly #listeners = new Set<() => void>();
  #mayHearMore = true;
  #ready: ReadyEndpoints | undefined;
  #shrankAtMs = -Infinity;

  /** Begins to read at once, and goes on until `close`. */
  constructor(basis: ShutdownBasis, pods: readonly Pod[]) {
    this.#basis = basis;
    this.#scope = childAbort(basis.ended);
    const slots = pLimit(READ_CONCURRENCY);
    for (const namespace of new Set(pods.map((pod) => pod.namespace)))
      this.#lists.set(
        namespace,
        slots(() => this.#listServices(namespace, pods)),
      );
    void this.#follow();
  }

  /**
   * For a pod whose withdrawal the API has just confirmed. Resolves `earlyMs` before the proxies can be expected to have
   * dropped it, and by `untilMs`. Never rejects.
   */
  async drained(pod: Pod, earlyMs: number, untilMs: number): Promise<void> {
    const { ports, record, ended } = this.#basis;
    const { clock } = ports;
    const withdrawnAtMs = clock.nowMs();
    const listing = this.#lists.get(pod.namespace) ?? Promise.resolve([]);
    const listed = await resultWithin(clock, Math.min(shortCapMs(record), untilMs - withdrawnAtMs), listing);
    // In doubt, a pod is behind a Service.
    const services = listed?.filter((service) => selects(service, pod));
    if (services?.length === 0) return;

    const isUnlisted = (): boolean => services !== undefined && this.#ready?.here.has(pod.uid) === false;
    const hasNoSuccessor = (): boolean =>
      services?.every((service) => this.#ready?.servedElsewhere.has(service) === false) === true;
    if (services) await this.#hear(() => isUnlisted() || hasNoSuccessor(), untilMs);
    // Waiting would save no request, and only make the outage longer.
    if (hasNoSuccessor()) return;

    const assumedAtMs = withdrawnAtMs + CONTROLLER_LAG_MS + LAG_PER_SERVICE_MS * this.#services.length;
    const unlistedAtMs = isUnlisted() ? clock.nowMs() : assumedAtMs;
    await clock.sleep(Math.min(unlistedAtMs + PROXY_LAG_MS - earlyMs, untilMs) - clock.nowMs(), ended);
  }

  /** An API server that is told to stop waits for its open watches. */
  close(): void {
    this.#scope.abort();
  }

  async #listServices(namespace: string, pods: readonly Pod[]): Promise<Service[] | undefined> {
    try {
      const all = (await this.#basis.ports.clusterApi.services(namespace, this.#scope.signal)) ?? [];
      const services = all.filter((service) => pods.some((pod) => selects(service, pod)));
      this.#services.push(...services);
      return services;
    } catch (error) {
      this.#log(error, `The Services of ${namespace} cannot be read, so its pods are taken to be behind one`);
      return undefined;
    }
  }

  async #follow(): Promise<void> {
    const { clock, clusterApi } = this.#basis.ports;
    const note = (ready: ReadyEndpoints): void => {
      if (ready.here.size < (this.#ready?.here.size ?? Infinity)) this.#shrankAtMs = clock.nowMs();
      this.#ready = ready;
      for (const listener of this.#listeners) listener();
    };
    await Promise.all(this.#lists.values());
    if (this.#services.length > 0) {
      await clusterApi
        .followEndpoints(this.#services, note, this.#scope.signal)
        .catch((error: unknown) => this.#log(error, "The EndpointSlices cannot be followed, so their lag is assumed"));
    }
    this.#mayHearMore = false;
    for (const listener of this.#listeners) listener();
  }

  /** Waits until `holds`, for as long as the EndpointSlices are followed and the controller is at work. */
  async #hear(holds: () => boolean, untilMs: number): Promise<void> {
    const { ports, ended } = this.#basis;
    const { clock } = ports;
    const sinceMs = clock.nowMs();
    const giveUpMs = (): number => Math.min(Math.max(sinceMs, this.#shrankAtMs) + CONTROLLER_PATIENCE_MS, untilMs);
    const isOver = (): boolean => holds() || !this.#mayHearMore;
    let listener = (): void => undefined;
    const over = new Promise<void>((resolve) => (listener = (): void => (isOver() ? resolve() : undefined)));
    this.#listeners.add(listener);
    let hasEnded = isOver();
    while (!hasEnded && clock.nowMs() < giveUpMs() && !ended.aborted)
      hasEnded = await endsBy(clock, giveUpMs(), over, ended);
    this.#listeners.delete(listener);
  }

  #log(error: unknown, message: string): void {
    const { ports, api } = this.#basis;
    if (api.isExpected && !this.#scope.signal.aborted) ports.log.info({ error: describeError(error) }, message);
  }
}

function selects({ namespace, selector }: Service, pod: Pod): boolean {
  return namespace === pod.namespace && matches(selector, pod.labels);
}
