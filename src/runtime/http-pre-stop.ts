import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { isIPv6 } from "node:net";
import type { HttpPreStop } from "../model/ports.ts";

const MAX_REDIRECTS = 10;
const MAX_BODY_BYTES = 10 * 1024;
const REDIRECTS = [301, 302, 303, 307, 308];

type Headers = Record<string, string | string[]>;

/**
 * Calls an httpGet hook with the kubelet's manners: any status is a success, certificates are not verified, redirects
 * are followed on the same host only, and a server that answers HTTPS in plain HTTP is asked again in plain HTTP,
 * without the Authorization header.
 */
export async function callHttpPreStop(preStop: HttpPreStop, host: string, signal: AbortSignal): Promise<void> {
  const origin = `${isIPv6(host) ? `[${host}]` : host}:${preStop.port}`;
  const path = preStop.path.startsWith("/") ? preStop.path : `/${preStop.path}`;
  const headers = headersOf(preStop);
  try {
    await get(new URL(`${preStop.secure ? "https" : "http"}://${origin}${path}`), headers, signal);
  } catch (error) {
    if (!preStop.secure || !/wrong version number|packet length too long/i.test(String(error))) throw error;
    delete headers["authorization"];
    await get(new URL(`http://${origin}${path}`), headers, signal);
  }
}

function headersOf(preStop: HttpPreStop): Headers {
  const given = new Map<string, string | string[]>();
  for (const [written, value] of preStop.headers) {
    const name = written.toLowerCase();
    const earlier = given.get(name);
    given.set(name, earlier === undefined || name === "host" ? value : [earlier, value].flat());
  }
  // Servers tell a hook from a client by the start of this agent string.
  return { "user-agent": "kube-lifecycle/1 (kubelet-shutdown-agent)", accept: "*/*", ...Object.fromEntries(given) };
}

async function get(url: URL, headers: Headers, signal: AbortSignal, redirects = 0): Promise<void> {
  const transport = url.protocol === "https:" ? https : http;
  const request = transport.get(url, { headers, signal, agent: false, rejectUnauthorized: false });
  const [response] = (await once(request, "response")) as [http.IncomingMessage];
  request.on("error", () => undefined);
  await readBody(response);

  const { location } = response.headers;
  if (location === undefined || !REDIRECTS.includes(response.statusCode ?? 0)) return;
  const next = new URL(location, url);
  if (next.hostname !== url.hostname) return;
  if (redirects >= MAX_REDIRECTS) throw new Error(`stopped after ${MAX_REDIRECTS} redirects`);
  await get(next, headers, signal, redirects + 1);
}

/** A server may send its headers first and end the body once it has drained. A broken body is no failure. */
function readBody(response: http.IncomingMessage): Promise<void> {
  let bytes = 0;
  return new Promise((resolve) => {
    response.on("data", (chunk: Buffer) => (bytes += chunk.length) > MAX_BODY_BYTES && response.destroy());
    response.on("error", () => undefined).on("close", resolve);
  });
}
