import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { removeCgroupsOnceEmpty, spawnInNamespaces } from "../lab/namespaces.ts";

let labsStarted = 0;

/** Vitest's own forked worker, but in a lab's namespaces, which end with it. */
class LabWorker {
  name = "lab";
  cacheFs = true;
  #options;
  #lab;
  #child;
  #exited;

  constructor(options, parts) {
    const number = String(++labsStarted);
    this.#options = options;
    this.#lab = { ...parts, id: `${parts.id}-${number}`, dir: join(parts.dir, number) };
  }

  async start() {
    const { distPath, execArgv, env } = this.#options;
    mkdirSync(this.#lab.dir);
    this.#child = spawnInNamespaces(this.#lab, [process.execPath, ...execArgv, join(distPath, "workers/forks.js")], {
      env,
      stdio: ["ignore", "inherit", "inherit", "ipc"],
      serialization: "advanced",
    });
    this.#exited = new Promise((resolve) => this.#child.once("exit", resolve));
    await once(this.#child, "spawn");
  }

  async stop() {
    this.#child.kill("SIGKILL");
    await this.#exited;
    await removeCgroupsOnceEmpty(this.#lab.id);
  }

  on(event, listener) {
    this.#child.on(event, listener);
  }

  off(event, listener) {
    this.#child.off(event, listener);
  }

  send(message) {
    this.#child.send(message);
  }

  deserialize(message) {
    return message;
  }
}

/** A Vitest pool that gives each file a lab of its own, from what `withLabParts` has built. */
export const labPool = (parts) => ({ name: "lab", createPoolWorker: (options) => new LabWorker(options, parts) });
