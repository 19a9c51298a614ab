import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { join } from "node:path";
import { inspect } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { lookUp } from "../../../src/notify/look-up.ts";
import { Sender } from "../../../src/notify/sender.ts";
import { Trust } from "../../../src/notify/trust.ts";
import { createAuthority } from "../../lab/pki.ts";
import { FakeClock, never } from "../support/fake-node.ts";
import { scratchFolder, serve } from "../support/temporary.ts";
import { begunOf } from "./samples.ts";

const LOOPBACK = [{ address: "127.0.0.1", family: 4 }];
const addressAt = (port, scheme = "http") =>
  `${scheme}://hush-user:hush-word@hush.example:${port}/hush-path?hush-query`;
const answering = (status) => serve((_, response) => response.writeHead(status).end());

function setUp(changes = {}) {
  const host = {
    clock: new FakeClock(),
    isInPod: false,
    readHostFile: async () => undefined,
    lookUp: vi.fn(async () => LOOPBACK),
    ...changes,
  };
  const sender = new Sender(host);
  return { ...host, send: (target) => sender.send({ format: "slack", ...target }, begunOf(), false) };
}

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

async function closedPort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), "close");
  return port;
}

async function httpsReceiver(name) {
  const authority = await createAuthority(scratchFolder());
  const identity = await authority.issue("receiver", "/CN=receiver", name);
  return { ca: authority.cert, port: await listening(createHttpsServer(identity, (_, response) => response.end())) };
}

function urlFile(content) {
  const path = join(scratchFolder(), "url");
  writeFileSync(path, content);
  return path;
}

test("it posts JSON of a known length, with the address's user and password as basic authentication", async () => {
  const { port, requests } = await answering(204);
  expect(await setUp().send({ url: `http://ops:p%40ss%zz@chat.example:${port}/hook?a=b` })).toBeUndefined();
  const headers = {
    host: `chat.example:${port}`,
    authorization: `Basic ${btoa("ops:p@ss%zz")}`,
    "content-type": "application/json",
    "content-length": expect.any(String),
  };
  expect(requests).toMatchObject([{ method: "POST", url: "/hook?a=b", headers, body: { text: expect.any(String) } }]);
});

test.each([301, 302, 303, 307, 308])("a redirect with %i is a failure, and is not followed", async (status) => {
  const { port, requests } = await serve((_, response) => response.writeHead(status, { location: "/there" }).end());
  expect((await setUp().send({ url: addressAt(port) })).message).toContain("redirect");
  expect(requests).toHaveLength(1);
});

describe("a failure says why, and holds nothing of the address", () => {
  const echoing = async (status) => {
    const { port } = await serve(({ url }, response) => response.writeHead(status, url, { location: url }).end(url));
    return { url: addressAt(port) };
  };
  const raw = async (onSocket) => ({ url: addressAt(await listening(createServer(onSocket))) });
  const unknown = () => Promise.reject(Object.assign(new Error("ENOTFOUND hush.example"), { code: "ENOTFOUND" }));

  test.each([
    [/302, a redirect/, () => echoing(302)],
    [/400, and refused/, () => echoing(400)],
    [/403, no access/, () => echoing(403)],
    [/404, no such webhook/, () => echoing(404)],
    [/429, too many/, () => echoing(429)],
    [/503, a fault/, () => echoing(503)],
    [/connection was refused/, async () => ({ url: addressAt(await closedPort()) })],
    [/hung up/, () => raw((socket) => socket.once("data", () => socket.destroy()))],
    [/not answer in HTTP/, () => raw((socket) => socket.once("data", (data) => socket.end(data)))],
    [/no TLS connection/, async () => ({ url: addressAt((await answering(200)).port, "https") })],
    [/not trusted/, async () => ({ url: addressAt((await httpsReceiver("hush.example")).port, "https") })],
    [/name is not known/, async () => ({ url: addressAt(await closedPort()) }), { lookUp: unknown }],
    [/urlFile does not exist/, () => ({ urlFile: join(scratchFolder(), "hush-path") })],
    [/urlFile cannot be read \(EISDIR/, () => ({ urlFile: scratchFolder() })],
    [/no usable address/, () => ({ urlFile: urlFile("hush.example/hush-path") })],
    [/no usable address/, () => ({ urlFile: urlFile("http://hush.example:hush/") })],
    [/no usable address/, () => ({ urlFile: urlFile("") })],
  ])("%s", async (words, targetOf, changes?) => {
    const failure = await setUp(changes).send(await targetOf());
    expect(failure).toMatchObject({ message: expect.stringMatching(words), fix: expect.stringMatching(/^[A-Z].*\.$/) });
    expect(inspect(failure, { showHidden: true, depth: 9 })).not.toMatch(/hush|127\.0\.0\.1/);
  });

  test("a certificate for another name", async () => {
    const { port, ca } = await httpsReceiver("hush-other.example");
    const failure = await setUp({ readHostFile: async () => ca }).send({ url: addressAt(port, "https") });
    expect(failure.message).toContain("for another name");
    expect(inspect(failure)).not.toContain("hush");
  });
});

test("an authority that is added to the host counts from the next try", async () => {
  const { port, ca } = await httpsReceiver("hush.example");
  const files = {};
  const { send } = setUp({ readHostFile: async (path) => files[path] });
  expect(await send({ url: addressAt(port, "https") })).toBeDefined();
  files["/etc/pki/tls/certs/ca-bundle.crt"] = ca;
  expect(await send({ url: addressAt(port, "https") })).toBeUndefined();
});

test.each([
  ["a newline", (url) => `${url}\n`],
  ["a BOM and CRLF", (url) => `\ufeff${url}\r\n\r\n`],
  ["UTF-16", (url) => Buffer.from(`\ufeff${url}\r\n`, "utf16le")],
])("a urlFile may have %s", async (_, saved) => {
  const { port, requests } = await answering(200);
  await setUp().send({ urlFile: urlFile(saved(`http://127.0.0.1:${port}/hook`)) });
  expect(requests).toMatchObject([{ url: "/hook" }]);
});

test("a pipe in the urlFile's place is an error, and no wait", async () => {
  const path = join(scratchFolder(), "url");
  execFileSync("mkfifo", [path]);
  expect((await setUp().send({ urlFile: path })).message).toContain("no usable address");
});

test("in a pod, a missing file is a missing Secret", async () => {
  const { fix } = await setUp({ isInPod: true }).send({ urlFile: join(scratchFolder(), "chat/url") });
  expect(fix).toContain("the Secret chat with the key url");
});

test("a receiver that never answers is given up, and its connection closed", async () => {
  const server = createServer();
  const { send, clock } = setUp();
  const sending = send({ url: addressAt(await listening(server)) });
  const [socket] = await once(server, "connection");
  await once(socket, "data");
  await clock.advance(10_000);
  expect(await sending).toMatchObject({
    message: "the receiver did not answer within 10s",
    traits: { mayHaveArrived: true },
  });
  await once(socket.resume(), "close");
});

test("one that hangs before it has had the notice is known not to have it", async () => {
  const server = createServer();
  const { send, clock } = setUp();
  const sending = send({ url: addressAt(await listening(server), "https") });
  await once((await once(server, "connection"))[0], "data");
  await clock.advance(10_000);
  expect((await sending).traits).toEqual({ isSilence: true, mayHaveArrived: false });
});

test("the authorities are not parsed again unless they have changed", async () => {
  const trust = new Trust(async () => "the same");
  const first = await trust.context();
  trust.doubt();
  expect(await trust.context()).toBe(first);
});

test("a lookup that hangs is given up and ended", async () => {
  const { send, clock, lookUp } = setUp({ lookUp: vi.fn(never) });
  const sending = send({ url: addressAt(await closedPort()) });
  await vi.waitUntil(() => lookUp.mock.lastCall);
  await clock.advance(10_000);
  expect([(await sending).fix, lookUp.mock.lastCall[1].aborted]).toEqual(["Check this node's DNS.", true]);
});

test("the notice after one that got through needs no DNS, unless it is much later", async () => {
  const { send, clock, lookUp } = setUp();
  const target = { url: addressAt((await answering(200)).port) };
  for (const [laterMs, lookups] of [
    [0, 1],
    [100_000, 1],
    [3_600_000, 2],
  ]) {
    await clock.advance(laterMs);
    expect([await send(target), lookUp.mock.calls.length]).toEqual([undefined, lookups]);
  }
});

test("the real lookup reads the hosts file, and ends with its signal", async () => {
  expect(await lookUp("localhost", new AbortController().signal)).toContainEqual(LOOPBACK[0]);
  await expect(lookUp("localhost", AbortSignal.abort())).rejects.toMatchObject({ code: "ABORT_ERR" });
});

test("a receiver's Retry-After is passed on", async () => {
  const { port } = await serve((_, response) => response.writeHead(429, { "retry-after": "7" }).end());
  expect(await setUp().send({ url: addressAt(port) })).toMatchObject({ retryAfterMs: 7000 });
});
