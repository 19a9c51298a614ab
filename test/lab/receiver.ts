import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { HUB_ADDRESS } from "./network.ts";

/** Takes notices at the lab's hub, unless it `isDown`. Each answer has all that it knows of its address. */
export async function startReceiver(server = http.createServer()) {
  const taken = [];
  const receiver = { taken, isDown: false, events: () => taken.map(({ event }) => event) };
  server.on("request", async (request, response) => {
    const [body, echo] = [await json(request), `${request.headers.host}${request.url}`];
    if (!receiver.isDown) taken.push({ ...body, authorization: request.headers.authorization });
    response.writeHead(receiver.isDown ? 503 : 200, echo).end(echo);
  });
  await once(server.listen(0, HUB_ADDRESS), "listening");
  const { port } = server.address();
  return Object.assign(receiver, { port, url: `http://${HUB_ADDRESS}:${port}/` });
}
