/** Web servers behind Services, and a client that reaches them through a node's kube-proxy. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { container, service } from "./workloads.ts";

const CLIENT = fileURLToPath(new URL("traffic-client.mjs", import.meta.url));
export const SERVER_PORT = 8080;

/** Part of a pod's spec. The server answers with its pod's name, stops listening at SIGTERM, and has no preStop hook. */
export const WEB_SERVER = {
  containers: [container("main", { program: `httpd -f -p ${SERVER_PORT} -h /etc` })],
  terminationGracePeriodSeconds: 30,
};

export function webService(name, port = 80) {
  return { ...service(name), spec: { selector: { service: name }, ports: [{ port, targetPort: SERVER_PORT }] } };
}

/** Makes a pod, or those of a controller, endpoints of the `webService` with that name. */
export function serving(name, object) {
  (object.spec.template ?? object).metadata.labels.service = name;
  return object;
}

/** A hundred requests a second, spread over a namespace's `webService`s. */
export class Traffic {
  /** Those that have ended: `sentMs` on the timeline's clock, `target`, and the `pod` that answered or the `failure`. */
  requests = [];
  #client;
  #closed;

  static async start(node, namespace, timeoutMs) {
    const { items } = await node.controlPlane.get(`/api/v1/namespaces/${namespace}/services`);
    const targets = items
      .filter(({ spec }) => spec.selector?.service)
      .map(({ spec }) => `${spec.clusterIP}:${spec.ports[0].port}`);
    const self = new Traffic();
    const command = [process.execPath, CLIENT, String(timeoutMs), ...targets];
    self.#client = spawn("nsenter", [`--net=${node.network.namespace}`, ...command], {
      stdio: ["pipe", "pipe", "inherit"],
    });
    self.#closed = once(self.#client, "close");
    createInterface({ input: self.#client.stdout }).on("line", (line) => {
      const request = JSON.parse(line);
      self.requests.push({ ...request, sentMs: request.sentMs - performance.timeOrigin });
    });
    return self;
  }

  /** Returns once every request has ended. Throws if the client has died, since it then lost nothing. */
  async stop() {
    this.#client.stdin.end();
    const [status, signal] = await this.#closed;
    if (status !== 0) throw new Error(`The client ended with ${status ?? signal}`);
    return this.requests;
  }
}
