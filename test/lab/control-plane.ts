import { spawn } from "node:child_process";
import { once } from "node:events";
import { openSync, readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { HUB_ADDRESS } from "./network.ts";
import { createAuthority, embedded, kubeconfigText } from "./pki.ts";
import { attempt, run, waitFor } from "./shell.ts";

const SERVER = `https://${HUB_ADDRESS}:6443`;
const ETCD = "http://127.0.0.1:2379";

/** etcd, the API server, the controller manager and the scheduler, outside the nodes, and an admin's access to them. */
export class ControlPlane {
  server = SERVER;
  #processes = new Map();

  static async start({ dir, binaries }) {
    const self = Object.assign(new ControlPlane(), { dir, binaries, ca: await createAuthority(join(dir, "pki")) });
    const admin = await self.ca.issue("admin", "/O=system:masters/CN=admin");
    self.agent = new https.Agent({ ca: self.ca.cert, cert: admin.cert, key: admin.key, keepAlive: true });
    self.adminKubeconfig = join(dir, "admin.conf");
    writeFileSync(self.adminKubeconfig, kubeconfigText(SERVER, self.ca, embedded(admin)));

    await self.#startEtcd();
    await self.#startApiServer();
    self.#launch("kube-scheduler", self.#clientFlags());
    await self.restartControllerManager();
    await self.#waitForProgram("kube-controller-manager", () =>
      self.get("/api/v1/namespaces/default/serviceaccounts/default"),
    );
    return self;
  }

  #launch(program, flags) {
    const log = openSync(join(this.dir, `${program}.log`), "a");
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = spawn(this.binaries[program], args, { stdio: ["ignore", log, log] });
    child.unref();
    this.#processes.set(program, child);
  }

  async #waitForProgram(program, probe) {
    await waitFor(program, probe, 120_000).catch((cause) => {
      throw new Error(
        `${program} did not start:\n${readFileSync(join(this.dir, `${program}.log`), "utf8").slice(-3000)}`,
        { cause },
      );
    });
  }

  #clientFlags() {
    return { kubeconfig: this.adminKubeconfig, "leader-elect": false, "secure-port": 0 };
  }

  async #startEtcd() {
    const peer = "http://127.0.0.1:2380";
    this.#launch("etcd", {
      "data-dir": join(this.dir, "etcd"),
      "listen-client-urls": ETCD,
      "advertise-client-urls": ETCD,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
      "initial-cluster": `default=${peer}`,
    });
    await this.#waitForProgram("etcd", async () => (await fetch(`${ETCD}/health`)).ok);
  }

  async #startApiServer() {
    const serving = await this.ca.issue("apiserver", "/CN=kube-apiserver", HUB_ADDRESS);
    const tokens = await this.ca.issue("tokens", "/CN=service-accounts");
    this.#launch("kube-apiserver", {
      "etcd-servers": ETCD,
      "advertise-address": HUB_ADDRESS,
      "cert-dir": join(this.dir, "pki"),
      "tls-cert-file": serving.certFile,
      "tls-private-key-file": serving.keyFile,
      "client-ca-file": this.ca.certFile,
      "authorization-mode": "Node,RBAC",
      "enable-admission-plugins": "NodeRestriction",
      "allow-privileged": true,
      "service-cluster-ip-range": "10.79.0.0/24",
      "service-account-issuer": SERVER,
      "service-account-key-file": tokens.certFile,
      "service-account-signing-key-file": tokens.keyFile,
    });
    await this.#waitForProgram(
      "kube-apiserver",
      async () => (await this.#open("GET", "/readyz")).resume().statusCode === 200,
    );
  }

  async restartControllerManager(extraFlags = {}) {
    const running = this.#processes.get("kube-controller-manager");
    if (running?.kill("SIGKILL")) await once(running, "exit");
    this.#launch("kube-controller-manager", {
      ...this.#clientFlags(),
      "root-ca-file": this.ca.certFile,
      "kube-api-qps": 100,
      "kube-api-burst": 200,
      ...extraFlags,
    });
  }

  async #open(method, path) {
    const [response] = await once(https.request(SERVER + path, { method, agent: this.agent }).end(), "response");
    return response;
  }

  /** The object at `path`, or undefined if there is none. */
  async get(path) {
    const response = await this.#open("GET", path);
    const body = await text(response);
    if (response.statusCode === 404) return undefined;
    if (response.statusCode !== 200) throw new Error(`GET ${path}: ${response.statusCode} ${body}`);
    return JSON.parse(body);
  }

  /** Calls `onChange(type, object)` for every change from now on. */
  async watch(path, onChange) {
    let { resourceVersion } = (await this.get(path)).metadata;
    // Under load the server drops a watcher that falls behind. Going on from the last version loses nothing.
    const follow = async () => {
      const response = await this.#open("GET", `${path}?watch=1&resourceVersion=${resourceVersion}`);
      createInterface({ input: response })
        .on("close", follow)
        .on("line", (line) => {
          const { type, object } = JSON.parse(line);
          if (type === "ERROR") throw new Error(`The timeline has lost changes to ${path}: ${object.message}`);
          resourceVersion = object.metadata.resourceVersion;
          onChange(type, object);
        });
    };
    await follow();
  }

  #kubectlArgs(args) {
    return [`--kubeconfig=${this.adminKubeconfig}`, `--cache-dir=${join(this.dir, "kubectl-cache")}`, ...args];
  }

  kubectl(args, input?) {
    return run(this.binaries.kubectl, this.#kubectlArgs(args), { input });
  }

  tryKubectl(args, input?) {
    return attempt(this.binaries.kubectl, this.#kubectlArgs(args), { input });
  }
}
