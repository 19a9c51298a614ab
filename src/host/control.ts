/** Commands to the running agent, as HTTP over a socket that only root can reach. */
import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, request, type Server } from "node:http";
import { json } from "node:stream/consumers";
import { describeError, Refusal } from "../shutdown/errors.ts";

type Commands = Readonly<Record<string, () => Promise<object>>>;

/** Only for the process that has claimed the node: whatever socket is there is taken to be a dead agent's. */
export async function serveCommands(socket: string, commands: Commands): Promise<Server> {
  const server = createServer(({ method, url = "" }, response) => {
    const name = url.slice(1);
    const command = method === "POST" && Object.hasOwn(commands, name) ? commands[name] : undefined;
    (command?.() ?? Promise.reject(new Error(`the running agent has no command ${name}; restart it`))).then(
      (result) => response.end(JSON.stringify(result)),
      (error: unknown) => response.writeHead(500).end(JSON.stringify({ error: describeError(error) })),
    );
  });
  rmSync(socket, { force: true });
  await once(server.listen(socket), "listening");
  chmodSync(socket, 0o600);
  return server;
}

/** Throws a Refusal with the agent's own words if the command failed, and another error if no answer came. */
export async function sendCommand(socket: string, name: string, signal: AbortSignal): Promise<unknown> {
  const sent = request({ socketPath: socket, method: "POST", path: `/${name}`, agent: false, signal }).end();
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  const body = await json(response);
  if (response.statusCode !== 200) throw new Refusal((body as { error: string }).error);
  return body;
}

/** The start of the shutdown or drill that a running agent is at work on. Its report is not final yet. */
export async function askWhatIsUnderWay(socket: string): Promise<string | undefined> {
  const answer = await sendCommand(socket, "under-way", AbortSignal.timeout(2000)).catch(() => ({}));
  return (answer as { startedAt?: string }).startedAt;
}
