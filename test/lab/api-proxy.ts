import { once } from "node:events";
import https from "node:https";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { HUB_ADDRESS } from "./network.ts";
import { kubeconfigText } from "./pki.ts";

/**
 * Stands between one agent and the real API server, and misbehaves on request. A request with a token is passed on
 * with that token, and any other as the node's kubelet.
 */
export class ApiProxy {
  requests = [];
  delayMs = 0;
  /** Gets `{method, url, isWatch}`. Returns nothing to pass it on, a status code, `reset`, `hang` or `lose-answer`. */
  fault = (_request) => undefined;
  /** The header that goes with a status code. */
  retryAfter = "1";
  #watches = new Map();

  static async start(controlPlane, nodeName) {
    const { ca } = controlPlane;
    const serving = await ca.issue("proxy", "/CN=proxy", HUB_ADDRESS);
    const { cert, key } = await ca.issue("proxied", `/O=system:nodes/CN=system:node:${nodeName}`);
    const self = Object.assign(new ApiProxy(), {
      controlPlane,
      asKubelet: new https.Agent({ ca: ca.cert, cert, key, keepAlive: true }),
      anonymously: new https.Agent({ ca: ca.cert, keepAlive: true }),
    });
    self.server = https.createServer(serving, (request, response) => self.#handle(request, response));
    await once(self.server.listen(0, HUB_ADDRESS), "listening");
    self.url = `https://${HUB_ADDRESS}:${self.server.address().port}`;
    return self;
  }

  kubeconfig(user = { username: "" }) {
    return kubeconfigText(this.url, this.controlPlane.ca, user);
  }

  async #handle(request, response) {
    const { method, url, headers } = request;
    const seen = { method, url, isWatch: url.includes("watch=true"), atMs: performance.now() };
    const fault = (seen.fault = this.fault(seen));
    this.requests.push(seen);
    await sleep(this.delayMs);
    if (fault === "hang") return;
    if (fault === "reset") return request.socket.destroy();
    if (typeof fault === "number") return response.writeHead(fault, { "retry-after": this.retryAfter }).end("{}");

    const agent = headers.authorization ? this.anonymously : this.asKubelet;
    const upstream = https.request(this.controlPlane.server + url, { method, headers, agent }, (answer) => {
      seen.status = answer.statusCode;
      if (fault === "lose-answer") return request.socket.destroy();
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
      if (seen.isWatch) this.#watches.set(response, answer);
    });
    response.on("close", () => (this.#watches.delete(response), response.writableEnded || upstream.destroy()));
    pipeline(request, upstream, (error) => error && response.destroy());
    upstream.on("error", () => response.destroy());
  }

  get openWatches() {
    return this.#watches.size;
  }

  resetWatches() {
    for (const response of this.#watches.keys()) response.socket.destroy();
  }

  /** The connections stay open, and nothing comes through them any more. */
  muteWatches() {
    for (const [response, answer] of this.#watches) answer.unpipe(response).resume();
  }

  sendToWatches(event) {
    for (const response of this.#watches.keys()) response.write(`${JSON.stringify(event)}\n`);
  }

  /** From now on connections are refused. */
  close() {
    this.server.close().closeAllConnections();
    this.asKubelet.destroy();
    this.anonymously.destroy();
  }
}
