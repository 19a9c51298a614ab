import { fileURLToPath } from "node:url";
import { Client, credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";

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
  ContainerStatus: { status: { startedAtNs: number; finishedAtNs: number; exitCode: number; reason: string } | null };
  StopContainer: object;
  ExecSync: { exitCode: number };
}

export interface CallOptions {
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

export class CriClient {
  readonly #client: Client;
  readonly #service: ServiceDefinition;

  constructor(endpoint: string) {
    const definitions = loadSync(fileURLToPath(new URL("cri.proto", import.meta.url)), {
      defaults: true,
      longs: Number,
    });
    this.#service = definitions["runtime.v1.RuntimeService"] as ServiceDefinition;
    this.#client = new Client(
      endpoint.startsWith("unix://") ? endpoint : `unix://${endpoint}`,
      credentials.createInsecure(),
      {
        "grpc.max_receive_message_length": 16 * 1024 * 1024,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1000,
        "grpc.enable_channelz": 0,
        "grpc.enable_http_proxy": 0,
      },
    );
  }

  /** The first call after a restart of the runtime finds a dead connection, so a call that is safe to repeat is. */
  async call<Method extends keyof Replies>(
    method: Method,
    request: object,
    options: CallOptions,
  ): Promise<Replies[Method]> {
    const deadline = Date.now() + options.timeoutMs;
    try {
      return await this.#callOnce(method, request, deadline, options.signal).catch((error: ServiceError) => {
        if (error.code !== status.UNAVAILABLE || method === "ExecSync") throw error;
        return this.#callOnce(method, request, deadline, options.signal);
      });
    } catch (cause) {
      throw new Error(`the runtime's ${method} failed`, { cause });
    }
  }

  #callOnce<Method extends keyof Replies>(
    method: Method,
    request: object,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<Replies[Method]> {
    const definition = this.#service[method];
    return new Promise((resolve, reject) => {
      if (!definition) throw new Error(`cri.proto lacks ${method}`);
      signal?.throwIfAborted();
      const cancel = (): void => call.cancel();
      const call = this.#client.makeUnaryRequest(
        definition.path,
        definition.requestSerialize,
        definition.responseDeserialize,
        request,
        new Metadata({ waitForReady: true }),
        { deadline },
        (error, reply) => {
          signal?.removeEventListener("abort", cancel);
          if (error) reject(error);
          else resolve(reply as Replies[Method]);
        },
      );
      signal?.addEventListener("abort", cancel);
    });
  }
}
