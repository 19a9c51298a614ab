import { fileURLToPath } from "node:url";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";

export function loadService(proto: URL, name: string): ServiceDefinition {
  return loadSync(fileURLToPath(proto), { defaults: true, longs: Number })[name] as ServiceDefinition;
}

export interface GrpcOptions {
  /** In wall-clock milliseconds, as the library wants it. */
  readonly deadline: number;
  /** Whether the call waits for a socket that nobody listens on yet, instead of failing at once. */
  readonly waitForReady: boolean;
  readonly signal?: AbortSignal | undefined;
}

/** One gRPC service behind a Unix socket. */
export class GrpcSocket {
  readonly #client: Client;
  readonly #service: ServiceDefinition;

  constructor(endpoint: string, service: ServiceDefinition) {
    this.#service = service;
    this.#client = new Client(
      endpoint.startsWith("unix://") ? endpoint : `unix://${endpoint}`,
      credentials.createInsecure(),
      {
        "grpc.max_receive_message_length": 16 * 1024 * 1024,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 1000,
        "grpc.enable_channelz": 0,
        "grpc.enable_http_proxy": 0,
        // The shared pool would keep a connection, and its back-off, beyond `close`.
        "grpc.use_local_subchannel_pool": 1,
      },
    );
  }

  /** Rejects with the library's ServiceError. */
  call<Reply>(method: string, request: object, { deadline, waitForReady, signal }: GrpcOptions): Promise<Reply> {
    const definition = this.#service[method];
    return new Promise((resolve, reject) => {
      if (!definition) throw new Error(`the .proto file lacks ${method}`);
      signal?.throwIfAborted();
      const cancel = (): void => call.cancel();
      const call = this.#client.makeUnaryRequest(
        definition.path,
        definition.requestSerialize,
        definition.responseDeserialize,
        request,
        new Metadata({ waitForReady }),
        { deadline },
        (error, reply) => {
          signal?.removeEventListener("abort", cancel);
          if (error) reject(error);
          else resolve(reply as Reply);
        },
      );
      signal?.addEventListener("abort", cancel);
    });
  }

  close(): void {
    this.#client.close();
  }
}
