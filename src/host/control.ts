/**
 * Commands to the running agent, as HTTP over a socket that only root can reach. Both bodies are JSON lines. The
 * request has the command's input, and may later have "cancel". The response has any progress, and last the answer.
 */
import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import { describeError, Refusal } from "../base/errors.ts";
import { ConfigError } from "../config/errors.ts";
import { linesOf } from "../text/lines.ts";

const CANCEL = JSON.stringify("cancel");

export interface Call {
  readonly input: unknown;
  readonly tell: (progress: object) => void;
  /** Fires only on the caller's word. A caller that is merely gone cancels nothing. */
  readonly cancelled: AbortSignal;
}

type Command = (call: Call) => Promise<object>;

interface Line {
  readonly progress?: unknown;
  readonly error?: string;
  readonly usage?: boolean;
}

/** Only for the process that has claimed the node: whatever socket is there is taken to be a dead agent's. */
export async function serveCommands(socket: string, commands: Readonly<Record<string, Command>>): Promise<Server> {
  // A request stays open for as long as its command runs.
  const server = createServer({ requestTimeout: 0 }, (incoming, response) => {
    const name = (incoming.url ?? "").slice(1);
    const command = incoming.method === "POST" && Object.hasOwn(commands, name) ? commands[name] : undefined;
    const missing: Command = () => Promise.reject(new Error(`the running agent has no command ${name}; restart it`));
    void answer(command ?? missing, incoming, response);
  });
  rmSync(socket, { force: true });
  await once(server.listen(socket), "listening");
  chmodSync(socket, 0o600);
  return server;
}

async function answer(command: Command, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const lines = linesOf(incoming);
  const cancel = new AbortController();
  const listen = async (): Promise<void> => {
    for await (const line of lines) if (line === CANCEL) cancel.abort();
  };
  const tell = (progress: object): void => {
    if (!response.writableEnded) response.write(`${JSON.stringify({ progress })}\n`);
  };
  try {
    const first = await lines.next();
    const input: unknown = first.done ? undefined : JSON.parse(first.value);
    listen().catch(() => undefined);
    response.end(`${JSON.stringify(await command({ input, tell, cancelled: cancel.signal }))}\n`);
  } catch (error) {
    if (!response.headersSent) response.writeHead(500);
    const usage = error instanceof ConfigError;
    response.end(`${JSON.stringify({ error: usage ? error.message : describeError(error), usage })}\n`);
  }
}

export interface Conversation {
  readonly input: object;
  readonly onProgress: (progress: unknown) => void;
  readonly cancel: AbortSignal;
}

/**
 * If the command failed, throws the agent's own words, as a ConfigError or else a Refusal. Any other error means that
 * no answer came. `signal` only hangs up.
 */
export async function sendCommand(
  socket: string,
  name: string,
  signal: AbortSignal,
  conversation?: Conversation,
): Promise<unknown> {
  const sent = request({ socketPath: socket, method: "POST", path: `/${name}`, agent: false, signal });
  // After the headers, a failure reaches the reader through the response.
  sent.on("error", () => undefined);
  if (conversation) sent.write(`${JSON.stringify(conversation.input)}\n`);
  else sent.end();
  conversation?.cancel.addEventListener("abort", () => sent.write(`${CANCEL}\n`));
  try {
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    for await (const text of linesOf(response)) {
      const line = JSON.parse(text) as Line;
      if (line.error !== undefined) throw line.usage ? new ConfigError(line.error) : new Refusal(line.error);
      if (line.progress === undefined) return line;
      conversation?.onProgress(line.progress);
    }
    throw new Error("the agent closed the connection");
  } finally {
    sent.destroy();
  }
}

/** For a question that a healthy agent answers at once. */
export const AGENT_PATIENCE_MS = 2000;

/** The start of the shutdown or drill that a running agent is at work on. Its report is not final yet. */
export async function askWhatIsUnderWay(socket: string): Promise<string | undefined> {
  const answered = await sendCommand(socket, "under-way", AbortSignal.timeout(AGENT_PATIENCE_MS)).catch(() => ({}));
  return (answered as { startedAt?: string }).startedAt;
}
