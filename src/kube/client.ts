import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { json, text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../base/clock.ts";
import { Refusal, silence } from "../base/errors.ts";
import type { Patience } from "../base/retry.ts";
import { readRetryAfterMs } from "../base/retry-after.ts";
import { fieldsOf, textOf } from "../base/untrusted.ts";
import { API_CONNECTIONS } from "../model/ports.ts";
import { type Credentials, readCredentials } from "./credentials.ts";
import type { Failover, Server } from "./failover.ts";
import { withSecondTry } from "./second-try.ts";

export const FIELD_MANAGER = "kubelet-shutdown-agent";

const REQUEST_TIMEOUT_MS = 5000;
/** After this long without a request, a connection that is open may be dead. */
const REST_MS = 10_000;
const TEST_TIMEOUT_MS = 2000;
/** Every API server's certificate has this name, since pods use it. Its address need not be there. */
const SERVICE_NAME = "kubernetes";
export const CHECKS_OF_OTHER_SERVERS = { servername: SERVICE_NAME, rejectUnauthorized: true } as const;
const CREDENTIALS_MAX_AGE_MS = 60_000;
const CREDENTIALS_MIN_AGE_MS = 1000;
const FINAL_CODES = [400, 403, 404, 405, 413, 415, 422];

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  /** A PATCH is a strategic merge patch, the one kind that merges a conditions list. */
  readonly body?: object;
  readonly signal: AbortSignal;
  /** The longest silence on the connection. */
  readonly timeoutMs?: number;
}

export type ApiError = Error & { readonly statusCode: number; readonly retryAfterMs: number | undefined };

export function statusCodeOf(error: unknown): number | undefined {
  return (error as Partial<ApiError> | undefined)?.statusCode;
}

/** For `retry`: tries again, `times` at most, only after one of these statuses. */
export function againAfter(statusCodes: readonly number[], times: number): Patience {
  return { isFinal: (error, retries) => !statusCodes.includes(statusCodeOf(error) ?? 0) || retries >= times };
}

export interface Api {
  /** Throws an ApiError for any status but 2xx; it is a Refusal too if a retry cannot help. */
  request(request: ApiRequest): Promise<unknown>;
  stream(request: ApiRequest): Promise<NodeJS.ReadableStream>;
}

interface Agents {
  pooled: http.Agent;
  /**
   * The watch's pool. The two trade places whenever a watch has run its time. So each connection carries every other
   * watch, and in between stays open for a shutdown's first request, at the cost of no request of its own.
   */
  watching: http.Agent;
  /** A connection for each request, which so never queues behind others. */
  readonly single: http.Agent;
}

interface Connection {
  readonly credentials: Credentials;
  /** For the kubeconfig's address, and for the servers behind it. */
  readonly agents: { readonly usual: Agents; readonly direct?: Agents };
}

/** Requests over kept-alive connections, each with a timeout. */
export class ApiClient implements Api {
  readonly #readCredentials: () => Promise<Credentials>;
  readonly #userAgent: string;
  readonly #clock: Clock;
  readonly #failover: Failover | undefined;
  #current: Connection | undefined;
  #reading: Promise<Connection> | undefined;
  #readAtMs = -Infinity;
  #sentAtMs = -Infinity;
  #suspect = false;

  /** `source` is the path of a kubeconfig, or another way to the credentials. */
  constructor(source: string | (() => Promise<Credentials>), userAgent: string, clock: Clock, failover?: Failover) {
    this.#failover = failover;
    this.#readCredentials = typeof source === "string" ? () => readCredentials(source) : source;
    this.#userAgent = userAgent;
    this.#clock = clock;
  }

  async request(request: ApiRequest): Promise<unknown> {
    return JSON.parse(await text(await this.stream(request)));
  }

  async stream(request: ApiRequest): Promise<http.IncomingMessage> {
    const response = await this.#send(request).catch((cause: unknown) => {
      this.#suspect = true;
      throw new Error(`${request.method} ${request.path}`, { cause });
    });
    const { statusCode = 0 } = response;
    if (statusCode >= 200 && statusCode < 300) return response;

    this.#suspect ||= statusCode === 401;
    const status = await json(response).catch(() => undefined);
    const reason = textOf(fieldsOf(status)["message"])?.split("\n")[0]?.slice(0, 400);
    const message = `${request.method} ${request.path}: ${statusCode} ${reason ?? response.statusMessage}`;
    const error = FINAL_CODES.includes(statusCode) ? new Refusal(message) : new Error(message);
    throw Object.assign(error, { statusCode, retryAfterMs: readRetryAfterMs(statusCode, response.headers, status) });
  }

  /** Call now and then while all is well. Never rejects. */
  async preferUsualAddress(): Promise<void> {
    const connection = this.#current;
    if (connection) await this.#failover?.goBack({ test: (server) => this.#test(connection, server) });
  }

  async #send(request: ApiRequest): Promise<http.IncomingMessage> {
    const connection = await this.#connection();
    const { usual, direct } = connection.agents;
    request.signal.throwIfAborted();
    const hasRested = this.#clock.nowMs() - this.#sentAtMs > REST_MS;
    this.#sentAtMs = this.#clock.nowMs();
    const open = (server: Server): http.ClientRequest => {
      const agents = server === undefined ? usual : direct;
      if (!agents || !request.query?.["watch"])
        return this.#open(connection.credentials, request, server, agents?.pooled);
      const watch = this.#open(connection.credentials, request, server, agents.watching);
      return watch.once("response", (response) => response.once("end", () => tradePools(agents)));
    };
    if (this.#failover && direct)
      return this.#failover.send({ request: open, test: (server) => this.#test(connection, server) }, request.signal);
    const first = open(undefined);
    if (first.reusedSocket && hasRested && request.method !== "POST" && !request.query?.["watch"])
      return withSecondTry(this.#clock, first, () =>
        this.#open(connection.credentials, request, undefined, usual.single),
      );
    const [response] = (await once(first, "response")) as [http.IncomingMessage];
    return response;
  }

  #test({ credentials, agents: { usual, direct } }: Connection, server: Server): http.ClientRequest {
    const request = { method: "GET", path: "/readyz", timeoutMs: TEST_TIMEOUT_MS } as const;
    return this.#open(credentials, request, server, server === undefined ? usual.single : direct?.single);
  }

  #open(
    credentials: Credentials,
    {
      method,
      path,
      query,
      body,
      signal,
      timeoutMs = REQUEST_TIMEOUT_MS,
    }: Omit<ApiRequest, "signal"> & Partial<ApiRequest>,
    server: Server,
    agent: http.Agent | undefined,
  ): http.ClientRequest {
    if (!agent) throw new Error("no other server can be verified with these credentials");
    const url = new URL((server === undefined ? credentials.server.replace(/\/+$/, "") : `https://${server}`) + path);
    url.search = new URLSearchParams({
      ...query,
      ...(method === "PATCH" && { fieldManager: FIELD_MANAGER }),
    }).toString();
    const payload = body && Buffer.from(JSON.stringify(body));
    const type = method === "PATCH" ? "application/strategic-merge-patch+json" : "application/json";
    const headers = {
      ...credentials.headers,
      accept: "application/json",
      "user-agent": this.#userAgent,
      ...(payload && { "content-type": type, "content-length": payload.length }),
    };

    const transport = url.protocol === "http:" ? http : https;
    const request = transport.request(url, {
      method,
      headers,
      signal,
      timeout: timeoutMs,
      agent: credentials.proxyAgent ?? agent,
    });
    request.on("timeout", () => request.destroy(silence(`no answer for ${timeoutMs / 1000}s`)));
    // After the headers, a failure reaches the reader through the response.
    request.on("error", () => undefined);
    return request.end(payload);
  }

  /** The credentials are read again every minute, and sooner after a failure that a rotation could explain. */
  #connection(): Promise<Connection> {
    const ageMs = this.#clock.nowMs() - this.#readAtMs;
    if (!this.#reading || ageMs > (this.#suspect ? CREDENTIALS_MIN_AGE_MS : CREDENTIALS_MAX_AGE_MS)) {
      this.#readAtMs = this.#clock.nowMs();
      this.#suspect = false;
      this.#reading = this.#reconnect();
    }
    return this.#reading;
  }

  async #reconnect(): Promise<Connection> {
    const previous = this.#current;
    // A file may be absent for a moment while it rotates, and the old credentials outlast that.
    const credentials = await this.#readCredentials().catch((error: unknown) => {
      if (previous) return previous.credentials;
      throw error;
    });
    const same =
      previous?.credentials.server === credentials.server &&
      isDeepStrictEqual(previous.credentials.tls, credentials.tls);
    const agents = same ? previous.agents : agentsFor(credentials, this.#failover !== undefined);
    if (previous && !same)
      for (const { pooled, watching } of Object.values(previous.agents)) [pooled, watching].forEach(retire);
    return (this.#current = { credentials, agents });
  }
}

/** Only the cluster's own authority may vouch for another server, and a proxy is not to be gone around. */
export function mayFailOver({ server, tls, proxyAgent }: Credentials): boolean {
  return !server.startsWith("http:") && Boolean(tls.ca) && !proxyAgent;
}

/** Given the PEM texts, Node would parse them for every connection and copy them for every request. */
function agentsFor(credentials: Credentials, failsOver: boolean): Connection["agents"] {
  const { server, tls } = credentials;
  const { ca, cert, key, ...checks } = tls;
  const pool = { keepAlive: true, maxSockets: API_CONNECTIONS };
  if (server.startsWith("http:"))
    return { usual: { pooled: new http.Agent(pool), watching: new http.Agent(pool), single: new http.Agent() } };
  const secureContext = createSecureContext({ ca, cert, key });
  const agentsWith = (options: https.AgentOptions): Agents => ({
    pooled: new https.Agent({ ...pool, ...options, secureContext }),
    watching: new https.Agent({ ...pool, ...options, secureContext }),
    single: new https.Agent({ ...options, secureContext }),
  });
  const usual = agentsWith(checks);
  return failsOver && mayFailOver(credentials) ? { usual, direct: agentsWith(CHECKS_OF_OTHER_SERVERS) } : { usual };
}

/** Not while requests are under way: they would have twice their share of connections. */
function tradePools(agents: Agents): void {
  if (Object.keys(agents.pooled.sockets).length === 0)
    [agents.pooled, agents.watching] = [agents.watching, agents.pooled];
}

/** Closes an agent's connections as they fall idle, and cuts no request short. */
function retire(agent: http.Agent): void {
  agent.maxFreeSockets = 0;
  for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
}
