import { type ServiceError, status } from "@grpc/grpc-js";
import { GrpcSocket, loadService } from "./grpc-socket.ts";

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
  ExecSync: { exitCode: number };
}

export interface CallOptions {
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

export class CriClient {
  readonly #socket: GrpcSocket;

  constructor(endpoint: string) {
    const service = loadService(new URL("cri.proto", import.meta.url), "runtime.v1.RuntimeService");
    this.#socket = new GrpcSocket(endpoint, service);
  }

  /** The first call after a restart of the runtime finds a dead connection, so a call that is safe to repeat is. */
  async call<Method extends keyof Replies>(
    method: Method,
    request: object,
    { timeoutMs, signal }: CallOptions,
  ): Promise<Replies[Method]> {
    const options = { deadline: Date.now() + timeoutMs, waitForReady: true, signal };
    const attempt = (): Promise<Replies[Method]> => this.#socket.call(method, request, options);
    try {
      return await attempt().catch((error: ServiceError) => {
        if (error.code !== status.UNAVAILABLE || method === "ExecSync") throw error;
        return attempt();
      });
    } catch (cause) {
      throw new Error(`the runtime's ${method} failed`, { cause });
    }
  }
}
