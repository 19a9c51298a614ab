import { join } from "node:path";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { CriClient } from "../../../src/runtime/cri-client.ts";
import { loadService } from "../../../src/runtime/grpc-socket.ts";
import { scratchFolder } from "../support/temporary.ts";

const SERVICE = loadService(new URL("../../../src/runtime/cri.proto", import.meta.url), "runtime.v1.RuntimeService");
const STARTING = { code: status.UNKNOWN, details: "server is not initialized yet" };
const [STOP, OPTIONS] = [{ id: "c", timeoutSeconds: 5 }, { timeoutMs: 20_000 }];

async function runtimeWith(handlers) {
  const endpoint = `unix://${join(scratchFolder(), "cri.sock")}`;
  const server = new Server();
  server.addService(SERVICE, { ContainerStatus: (_, answer) => answer(null, {}), ...handlers(server) });
  await new Promise((resolve) => server.bindAsync(endpoint, ServerCredentials.createInsecure(), resolve));
  onTestFinished(() => server.forceShutdown());
  return new CriClient(endpoint, systemClock);
}

test("a stop is not repeated when the runtime dies under it, and the next one is known not to have arrived", async () => {
  let stops = 0;
  const client = await runtimeWith((server) => ({ StopContainer: () => (stops++, server.forceShutdown()) }));
  await expect(client.stopOnce(STOP, OPTIONS)).rejects.toMatchObject({ name: "RuntimeAway", inMidCall: true });
  await expect(client.stopOnce(STOP, OPTIONS)).rejects.toMatchObject({ name: "RuntimeAway", inMidCall: false });
  expect(stops).toBe(1);
});

test("a runtime that is still starting has not taken a stop, and a question waits for it", async () => {
  let refusals = 2;
  const client = await runtimeWith(() => ({
    StopContainer: (_, answer) => answer(STARTING),
    ListContainers: (_, answer) => answer(refusals-- > 0 ? STARTING : null, { items: [] }),
  }));
  await expect(client.stopOnce(STOP, OPTIONS)).rejects.toMatchObject({ name: "RuntimeAway", inMidCall: false });
  expect(await client.call("ListContainers", {}, OPTIONS)).toEqual({ items: [] });
});
