import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A server on loopback for the current test. `answer(request, response)` gets `{method, url, headers, body}`. */
export async function serve(answer) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const body = await text(incoming);
    const request = {
      method: incoming.method,
      url: incoming.url,
      headers: incoming.headers,
      body: body && JSON.parse(body),
    };
    requests.push(request);
    answer(request, response);
  });
  // As the API server's, and longer than any test.
  server.keepAliveTimeout = 90_000;
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { port: server.address().port, requests };
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "ksa-test-"));
  // A process of the test may still be writing there as it ends.
  onTestFinished(() => rm(folder, { recursive: true, maxRetries: 5 }));
  return folder;
}
