import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { ListenAddress } from "../config/schema.ts";
import { type AgentStatus, describeStatus, holdsLock } from "../model/status.ts";
import type { Metrics } from "./metrics.ts";

/** Serves /healthz, /readyz and /metrics. Nothing here changes anything. Rejects if the address cannot be had. */
export async function serveEndpoints(
  { host, port }: ListenAddress,
  status: () => AgentStatus,
  { registry }: Metrics,
): Promise<Server> {
  async function answer(path: string): Promise<{ code: number; body: string; type?: string }> {
    const locked = holdsLock(status());
    if (path === "/healthz") return { code: 200, body: "ok\n" };
    if (path === "/readyz") return { code: locked ? 200 : 503, body: `${describeStatus(status())}\n` };
    if (path !== "/metrics") return { code: 404, body: "There are /healthz, /readyz and /metrics.\n" };
    return { code: 200, body: await registry.metrics(), type: registry.contentType };
  }

  const server = createServer((request, response) => {
    if (request.method !== "GET" && request.method !== "HEAD")
      return void response.writeHead(405, { allow: "GET, HEAD" }).end();
    answer(request.url?.split("?")[0] ?? "").then(
      ({ code, body, type = "text/plain" }) => response.writeHead(code, { "content-type": type }).end(body),
      () => response.writeHead(500).end(),
    );
  });
  // However many clients come, the shutdown must still find free descriptors.
  server.maxConnections = 64;
  await once(server.listen({ port, ...(host && { host }) }), "listening");
  return server;
}
