import type { Pod } from "../plan/pod.ts";
import { backoffMs, type Clock } from "../shutdown/clock.ts";
import { describeError } from "../shutdown/errors.ts";
import type { Log, PodWatch } from "../shutdown/ports.ts";
import { scopeOf } from "../shutdown/scope.ts";
import type { Api } from "./client.ts";
import { fieldsOf, textOf } from "./loose.ts";
import { podsOfNode } from "./pod-api.ts";
import { readPod, readPodList } from "./read-pod.ts";

/** The server sends a bookmark about once a minute, so a longer silence means a dead connection. */
const SILENCE_MS = 90_000;
const SHORTEST_WATCH_MS = 1000;
/** Only a watch that has lasted this long resets the back-off, so that a flapping server is not listed at every flap. */
const HEALTHY_AFTER_MS = 10_000;

export interface PodSink {
  replaceAll(pods: readonly Pod[]): void;
  put(pod: Pod): void;
  remove(uid: string): void;
}

interface Watcher {
  readonly api: Api;
  readonly nodeName: string;
  readonly sink: PodSink;
  readonly clock: Clock;
  readonly log: Log;
}

/** Keeps `sink` in step with the node's pods, from the first `restart` on. After any failure it lists them afresh. */
export class KubePodWatch implements PodWatch {
  readonly #watcher: Watcher;
  #scope = scopeOf();
  /** The last one seen, unless a failure has cast doubt on it. */
  #version: string | undefined;

  constructor(watcher: Watcher) {
    this.#watcher = watcher;
  }

  restart(): Promise<void> {
    this.pause();
    const { signal } = (this.#scope = scopeOf());
    return new Promise((caughtUp) => void this.#keepUp(signal, caughtUp));
  }

  pause(): void {
    this.#scope.abort();
  }

  async #keepUp(signal: AbortSignal, caughtUp: () => void): Promise<void> {
    const { clock, log } = this.#watcher;
    let failures = 0;
    let listIsDue = true;
    while (!signal.aborted) {
      try {
        if (listIsDue) await this.#list(signal, failures);
        listIsDue = false;
        caughtUp();
        const startMs = clock.nowMs();
        await this.#follow(signal).finally(() => {
          if (clock.nowMs() - startMs > HEALTHY_AFTER_MS) failures = 0;
        });
        if (clock.nowMs() - startMs <= SHORTEST_WATCH_MS) throw new Error("the server ended the watch at once");
      } catch (error) {
        if (signal.aborted) return;
        if (failures === 0) {
          log.warn(
            { error: describeError(error) },
            "The pod watch failed; going by the pods last seen while it is retried",
          );
        }
        this.#version = undefined;
        listIsDue = true;
        await clock.sleep(backoffMs(failures++, 250, 30_000), signal);
      }
    }
  }

  /** With a version the server may answer from its cache, which matters when a whole cluster shuts down at once. */
  async #list(signal: AbortSignal, failures: number): Promise<void> {
    const { api, nodeName, sink, log } = this.#watcher;
    const answer = await api.request({ ...podsOfNode(nodeName, signal, this.#since()), timeoutMs: 30_000 });
    signal.throwIfAborted();
    this.#version = textOf(fieldsOf(answer, "metadata")["resourceVersion"]);
    if (this.#version === undefined) throw new Error("the API answered with something other than a list");
    const pods = readPodList(answer);
    sink.replaceAll(pods);
    if (failures > 0) log.info({ pods: pods.length }, "Listed the node's pods again");
  }

  /** Returns when the server ends the watch in the ordinary way. */
  async #follow(signal: AbortSignal): Promise<void> {
    const { api, nodeName, sink } = this.#watcher;
    const timeoutSeconds = String(300 + Math.floor(Math.random() * 300));
    const query = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds, ...this.#since() };
    const stream = await api.stream({ ...podsOfNode(nodeName, signal, query), timeoutMs: SILENCE_MS });
    for await (const line of linesOf(stream)) {
      signal.throwIfAborted();
      const { type, object } = fieldsOf(JSON.parse(line));
      if (type === "ERROR") throw new Error(textOf(fieldsOf(object)["message"]) ?? "the server sent an error");
      const pod = readPod(object);
      if (pod && type === "DELETED") sink.remove(pod.uid);
      if (pod && (type === "ADDED" || type === "MODIFIED")) sink.put(pod);
      this.#version = textOf(fieldsOf(object, "metadata")["resourceVersion"]) ?? this.#version;
    }
  }

  #since(): Record<string, string> {
    return this.#version === undefined ? {} : { resourceVersion: this.#version };
  }
}

/** Not readline, which also breaks at Unicode line separators, and leaves the stream open when its reader throws. */
async function* linesOf(stream: NodeJS.ReadableStream): AsyncGenerator<string> {
  let partial = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = (partial + (chunk as string)).split("\n");
    partial = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim() !== "");
  }
}
