import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { Refusal } from "../../../src/base/errors.ts";
import { ConfigError } from "../../../src/config/errors.ts";
import { askWhatIsUnderWay, sendCommand, serveCommands } from "../../../src/host/control.ts";
import { scratchFolder } from "../support/temporary.ts";

const unused = () => new AbortController().signal;
const scratchSocket = () => join(scratchFolder(), "control.sock");
const talk = (fields = {}) => ({ input: {}, onProgress() {}, cancel: unused(), ...fields });

async function serving(commands, socket = scratchSocket()) {
  const server = await serveCommands(socket, commands);
  onTestFinished(() => server.close().closeAllConnections());
  return { server, socket };
}

test("only its owner can use the socket, which replaces a dead agent's", async () => {
  const socket = scratchSocket();
  writeFileSync(socket, "", { mode: 0o666 });
  await serving({}, socket);
  expect([statSync(socket).isSocket(), statSync(socket).mode & 0o777]).toEqual([true, 0o600]);
});

test("the input arrives, and progress comes back in order before the answer, whatever its text", async () => {
  const text = `a\nb\u2028"cancel"${"é".repeat(100_000)}`;
  const { socket } = await serving({
    drill: async ({ input, tell, cancelled }) => {
      tell({ step: 1 });
      tell({ step: 2, error: input.text });
      return { cancelled: cancelled.aborted };
    },
  });
  const heard = [];
  const conversation = talk({ input: { text }, onProgress: (progress) => heard.push(progress) });
  heard.push(await sendCommand(socket, "drill", unused(), conversation));
  expect(heard).toEqual([{ step: 1 }, { step: 2, error: text }, { cancelled: false }]);
});

test("a cancel reaches the command, which still answers", async () => {
  const { socket } = await serving({
    drill: async ({ tell, cancelled }) => {
      tell({});
      await once(cancelled, "abort");
      return { outcome: "cancelled" };
    },
  });
  const cancel = new AbortController();
  const conversation = talk({ cancel: cancel.signal, onProgress: () => cancel.abort() });
  expect(await sendCommand(socket, "drill", unused(), conversation)).toEqual({ outcome: "cancelled" });
});

test("a hang-up is no cancel, and progress that nobody hears does no harm", async () => {
  let call;
  const { server, socket } = await serving({
    drill: (given) => new Promise((resolve) => (call = { ...given, resolve }).tell({})),
    ping: async () => ({ alive: true }),
  });
  const gone = once(server, "connection").then(([connection]) => new Promise((done) => connection.on("close", done)));
  const hangUp = new AbortController();
  await expect(sendCommand(socket, "drill", hangUp.signal, talk({ onProgress: () => hangUp.abort() }))).rejects.toThrow(
    /abort/,
  );
  await gone;
  call.tell({});
  call.resolve({});
  expect(await sendCommand(socket, "ping", unused())).toEqual({ alive: true });
  expect(call.cancelled.aborted).toBe(false);
});

describe.each([
  ["at once", () => {}],
  ["after progress", (tell) => tell({})],
])("a command that fails %s", (_, begin) => {
  test.each([
    ["wrong usage", new ConfigError("--hold: too long", { cause: new Error("x") }), ConfigError, "--hold: too long"],
    ["a refusal, with its cause", new Error("no drill", { cause: new Error("no bus") }), Refusal, "no drill: no bus"],
  ])("is told as %s", async (_, thrown, kind, message) => {
    const { socket } = await serving({ drill: ({ tell }) => (begin(tell), Promise.reject(thrown)) });
    const error = await sendCommand(socket, "drill", unused(), talk()).catch((error) => error);
    expect([error.constructor, error.message]).toEqual([kind, message]);
  });
});

test.each(["drill", "constructor"])("the unknown command %s is refused", async (name) => {
  const { socket } = await serving({});
  await expect(sendCommand(socket, name, unused())).rejects.toEqual(
    new Refusal(`the running agent has no command ${name}; restart it`),
  );
});

test("an agent that dies in mid-command has not refused it", async () => {
  const { server, socket } = await serving({ drill: ({ tell }) => new Promise(() => tell({})) });
  const sent = sendCommand(socket, "drill", unused(), talk({ onProgress: () => server.closeAllConnections() }));
  await expect(sent).rejects.not.toBeInstanceOf(Refusal);
});

test("what is under way is the agent's word, and nothing without an agent", async () => {
  const { socket } = await serving({ "under-way": async () => ({ startedAt: "noon" }) });
  expect([await askWhatIsUnderWay(socket), await askWhatIsUnderWay(scratchSocket())]).toEqual(["noon", undefined]);
});

describe("the previous release, whose answer is one line with no line break,", () => {
  async function previousAgent(status, answer) {
    const socket = scratchSocket();
    const server = createServer((_, response) => response.writeHead(status).end(JSON.stringify(answer)));
    await once(server.listen(socket), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    return socket;
  }

  test("is understood", async () => {
    const socket = await previousAgent(200, { shutdownPending: false });
    expect(await sendCommand(socket, "restore", unused())).toEqual({ shutdownPending: false });
  });

  test("refuses a drill in its own words", async () => {
    const socket = await previousAgent(500, { error: "no command drill" });
    await expect(sendCommand(socket, "drill", unused(), talk())).rejects.toEqual(new Refusal("no command drill"));
  });

  test("understands this one", async () => {
    const { socket } = await serving({ restore: async () => ({ shutdownPending: true }) });
    const [response] = await once(request({ socketPath: socket, method: "POST", path: "/restore" }).end(), "response");
    expect([response.statusCode, await json(response)]).toEqual([200, { shutdownPending: true }]);
  });
});
