import type { Pod } from "../plan/pod.ts";
import { backoffMs, type Clock } from "../shutdown/clock.ts";
import { describeError } from "../shutdown/errors.ts";
import type { Log } from "../shutdown/ports.ts";
import type { Api } from "./client.ts";
import { fieldsOf, textOf } from "./loose.ts";
import { podsOfNode } from "./pod-api.ts";
import { readPod, readPodList } from "./read-pod.ts";

/** The server sends a bookmark about once a minute, so a longer silence means a dead connection. */
const SILENCE_MS = 150_000;
const HEALTHY_AFTER_MS = 1000;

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

/** Keeps `sink` in step with the node's pods until `signal` fires. After any failure it lists them afresh. */
export async function watchPods(watcher: Watcher, signal: AbortSignal): Promise<void> {
  const { clock, log } = watcher;
  let version: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    try {
      version ??= await list(watcher, signal, failures);
      const startMs = clock.nowMs();
      version = await follow(watcher, version, signal).finally(() => {
        if (clock.nowMs() - startMs > HEALTHY_AFTER_MS) failures = 0;
      });
      if (clock.nowMs() - startMs <= HEALTHY_AFTER_MS) throw new Error("the server ended the watch at once");
    } catch (error) {
      if (failures === 0 && !signal.aborted) {
        log.warn(
          { error: describeError(error) },
          "The pod watch failed; going by the pods last seen while it is retried",
        );
      }
      version = undefined;
      await clock.sleep(backoffMs(failures++, 250, 30_000), signal);
    }
  }
}

async function list({ api, nodeName, sink, log }: Watcher, signal: AbortSignal, failures: number): Promise<string> {
  const answer = await api.request({ ...podsOfNode(nodeName, signal), timeoutMs: 30_000 });
  const version = textOf(fieldsOf(answer, "metadata")["resourceVersion"]);
  if (version === undefined) throw new Error("the API answered with something other than a list");
  const pods = readPodList(answer);
  sink.replaceAll(pods);
  if (failures > 0) log.info({ pods: pods.length }, "Listed the node's pods again");
  return version;
}

/** Returns the version to go on from, when the server ends the watch in the ordinary way. */
async function follow({ api, nodeName, sink }: Watcher, from: string, signal: AbortSignal): Promise<string> {
  const timeoutSeconds = String(300 + Math.floor(Math.random() * 300));
  const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion: from, timeoutSeconds };
  const stream = await api.stream({ ...podsOfNode(nodeName, signal, query), timeoutMs: SILENCE_MS });
  let version = from;
  for await (const line of linesOf(stream)) {
    const { type, object } = fieldsOf(JSON.parse(line));
    if (type === "ERROR") throw new Error(textOf(fieldsOf(object)["message"]) ?? "the server sent an error");
    const pod = readPod(object);
    if (pod && type === "DELETED") sink.remove(pod.uid);
    if (pod && (type === "ADDED" || type === "MODIFIED")) sink.put(pod);
    version = textOf(fieldsOf(object, "metadata")["resourceVersion"]) ?? version;
  }
  return version;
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
