import { type ServiceError, status } from "@grpc/grpc-js";
import type { Clock } from "../base/clock.ts";
import { RuntimeAway } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import { type GrpcOptions, GrpcSocket, loadService } from "./grpc-socket.ts";

const STARTING_PAUSE_MS = 100;
/** A connection that has carried an answer this lately is taken to be alive. */
const FRESH_MS = 250;

type Labels = Record<string, string>;

export interface WireSandbox {
  id: string;
  metadata: { name: string; uid: string; namespace: string } | null;
  state: number;
  labels: Labels;
  annotations: Labels;
}

export interface WireContainer {
  id: string;
  sandboxId: string;
  metadata: { name: string; attempt: number } | null;
  state: number;
  labels: Labels;
  annotations: Labels;
}

interface Replies {
  Version: { runtimeName: string };
  ListPodSandbox: { items: WireSandbox[] };
  PodSandboxStatus: {
    status: {
      network: { ip: string } | null;
      linux: { namespaces: { modes: { network: number } | null } | null } | null;
    } | null;
  };
  StopPodSandbox: object;
  ListContainers: { items: WireContainer[] };
  ContainerStatus: {
    status: {
      startedAtNs: number;
      finishedAtNs: number;
      exitCode: number;
      reason: string;
      mounts: { hostPath: string }[];
    } | null;
  };
  StopContainer: object;
  RemoveContainer: object;
  ExecSync: { exitCode: number };
}

export interface CallOptions {
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

/** containerd listens before it has read its containers back in, and turns every call away meanwhile. */
function isStarting(error: unknown): boolean {
  return /not initialized yet/.test((error as ServiceError).details ?? "");
}

function isCutOff(error: unknown): boolean {
  return [status.UNAVAILABLE, status.CANCELLED].includes((error as ServiceError).code);
}

export class CriClient {
  readonly #socket: GrpcSocket;
  readonly #clock: Clock;
  #answeredAtMs = -Infinity;

  constructor(endpoint: string, clock: Clock) {
    const service = loadService(new URL("cri.proto", import.meta.url), "runtime.v1.RuntimeService");
    this.#socket = new GrpcSocket(endpoint, service);
    this.#clock = clock;
  }

  /** Waits for a runtime that is away. The first call after its restart finds a dead connection, and is repeated if that is safe. */
  async call<Method extends keyof Replies>(
    method: Method,
    request: object,
    { timeoutMs, signal }: CallOptions,
  ): Promise<Replies[Method]> {
    const options = { deadline: Date.now() + timeoutMs, waitForReady: true, signal };
    const mayRepeat = (error: unknown, retries: number): boolean =>
      isStarting(error) ||
      ((error as ServiceError).code === status.UNAVAILABLE && method !== "ExecSync" && retries === 0);
    const patience = {
      isFinal: (error: unknown, retries: number) => !mayRepeat(error, retries),
      pauseMs: (_: number, error: unknown) => (isStarting(error) ? STARTING_PAUSE_MS : 0),
    };
    return retry(this.#clock, patience, () => this.#send(method, request, options)).catch((cause: unknown) => {
      throw new Error(`the runtime's ${method} failed`, { cause });
    });
  }

  /**
   * A stop that reaches the runtime once at most, since one that has restarted would signal the container again.
   * Throws RuntimeAway if the runtime is away, or goes away.
   */
  async stopOnce(request: { id: string; timeoutSeconds: number }, { timeoutMs }: CallOptions): Promise<void> {
    const options = { deadline: Date.now() + timeoutMs, waitForReady: false };
    // A stop that is sent into a dead connection could not be told from one that has arrived.
    if (this.#clock.nowMs() - this.#answeredAtMs > FRESH_MS) {
      await this.#send("ContainerStatus", { id: request.id }, options).catch((cause: unknown) => {
        if (isCutOff(cause) || isStarting(cause)) throw new RuntimeAway(false, { cause });
      });
    }
    await this.#send("StopContainer", request, options).catch((cause: ServiceError) => {
      if (isStarting(cause)) throw new RuntimeAway(false, { cause });
      if (isCutOff(cause)) throw new RuntimeAway(!/No connection established/.test(cause.details), { cause });
      throw new Error("the runtime's StopContainer failed", { cause });
    });
  }

  async #send<Method extends keyof Replies>(
    method: Method,
    request: object,
    options: GrpcOptions,
  ): Promise<Replies[Method]> {
    const reply = await this.#socket.call<Replies[Method]>(method, request, options);
    this.#answeredAtMs = this.#clock.nowMs();
    return reply;
  }
}
