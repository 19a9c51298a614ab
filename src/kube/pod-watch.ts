import { childAbort } from "../base/abort.ts";
import type { Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { backoffMs } from "../base/retry.ts";
import { askedPauseMs, SHUTDOWN_GAP_MS } from "../base/retry-after.ts";
import { fieldsOf, textOf } from "../base/untrusted.ts";
import type { PodWatch } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";
import { linesOf } from "../text/lines.ts";
import { type Api, statusCodeOf } from "./client.ts";
import { podsOfNode } from "./pod-api.ts";
import { readPod, readPodList } from "./read-pod.ts";
import { readWatchEvent } from "./watch-events.ts";

/**
 * The server ends each watch after this long, and the next resumes from it. That end is the only sign of life in a quiet
 * cluster, which gets no bookmarks. It also keeps the client's spare connection within the server's idle limit of 90 s.
 */
const WATCH_SECONDS = 85;
/** No watch lasts this long, so such a silence means a dead connection. */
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

/** Keeps `sink` in step with the node's pods, from the first `restart` on. After a failure it lists them afresh. */
export class KubePodWatch implements PodWatch {
  readonly #watcher: Watcher;
  #scope = childAbort();
  /** The last that a watch has brought since the last list, and so one that the server's cache has reached. */
  #version: string | undefined;

  constructor(watcher: Watcher) {
    this.#watcher = watcher;
  }

  restart(shutdownWaitsUntilMs?: number): Promise<void> {
    this.pause();
    const { signal } = (this.#scope = childAbort());
    return new Promise((caughtUp) => void this.#keepUp(signal, caughtUp, shutdownWaitsUntilMs));
  }

  pause(): void {
    this.#scope.abort();
  }

  async #keepUp(signal: AbortSignal, caughtUp: () => void, shutdownWaitsUntilMs: number | undefined): Promise<void> {
    const { clock, log } = this.#watcher;
    let failures = 0;
    /** The version of the last list, or from which the last watch began. */
    let listed: string | undefined;
    while (!signal.aborted) {
      try {
        listed ??= await this.#list(signal, failures);
        caughtUp();
        const startMs = clock.nowMs();
        const from: string = (listed = this.#version ?? listed);
        await this.#follow(from, signal).finally(() => {
          if (clock.nowMs() - startMs > HEALTHY_AFTER_MS) failures = 0;
        });
        // A cache that has stalled looks like a quiet cluster, so it must not answer the next list.
        if (this.#version === from) this.#version = undefined;
        if (clock.nowMs() - startMs <= SHORTEST_WATCH_MS) throw new Error("the server ended the watch at once");
      } catch (error) {
        if (signal.aborted) return;
        if (failures === 0) {
          log.warn(
            { error: describeError(error) },
            "The pod watch failed; using the last known pods while it is retried",
          );
        }
        // A watch that was only turned away has missed nothing, and a list is the last thing that a busy server needs.
        if (listed === undefined || statusCodeOf(error) !== 429) listed = this.#version = undefined;
        const askedMs = Math.min(askedPauseMs(error), longestHoldMs(clock, shutdownWaitsUntilMs));
        await clock.sleep(Math.max(backoffMs(failures++, 250, 30_000), askedMs), signal);
      }
    }
  }

  /**
   * With a version the server may answer from its cache, which matters when a whole cluster shuts down at once. A
   * list's own version will not do: it can be ahead of the cache, and the server then waits for seconds.
   */
  async #list(signal: AbortSignal, failures: number): Promise<string> {
    const { api, nodeName, sink, log } = this.#watcher;
    const query: Record<string, string> = this.#version === undefined ? {} : { resourceVersion: this.#version };
    const answer = await api.request({ ...podsOfNode(nodeName, signal, query), timeoutMs: 30_000 });
    signal.throwIfAborted();
    const version = textOf(fieldsOf(answer, "metadata")["resourceVersion"]);
    if (version === undefined) throw new Error("the API answered with something other than a list");
    const pods = readPodList(answer);
    sink.replaceAll(pods);
    this.#version = undefined;
    if (failures > 0) log.info({ pods: pods.length }, "Listed the node's pods again");
    return version;
  }

  /** Returns when the server ends the watch in the ordinary way. */
  async #follow(from: string, signal: AbortSignal): Promise<void> {
    const { api, nodeName, sink } = this.#watcher;
    const timeoutSeconds = String(WATCH_SECONDS);
    const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion: from, timeoutSeconds };
    const stream = await api.stream({ ...podsOfNode(nodeName, signal, query), timeoutMs: SILENCE_MS });
    for await (const line of linesOf(stream)) {
      signal.throwIfAborted();
      const { type, object } = readWatchEvent(line);
      const pod = readPod(object);
      if (pod && type === "DELETED") sink.remove(pod.uid);
      if (pod && (type === "ADDED" || type === "MODIFIED")) sink.put(pod);
      this.#version = textOf(fieldsOf(object, "metadata")["resourceVersion"]) ?? this.#version;
    }
  }
}

function longestHoldMs(clock: Clock, shutdownWaitsUntilMs: number | undefined): number {
  if (shutdownWaitsUntilMs === undefined) return Infinity;
  return clock.nowMs() < shutdownWaitsUntilMs ? 0 : SHUTDOWN_GAP_MS;
}
