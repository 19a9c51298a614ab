import { availableParallelism } from "node:os";
import { type Clock, endsWithin } from "../base/clock.ts";
import type { Exit } from "../model/pod-end.ts";
import type { Container, PreStop, Runtime, Sandbox } from "../model/ports.ts";
import { TIER_ANNOTATION } from "../plan/pod.ts";
import { CriClient, type WireContainer, type WireSandbox } from "./cri-client.ts";
import { callHttpPreStop } from "./http-pre-stop.ts";
import { preStopOf } from "./pre-stop-annotation.ts";
import type { StuckShims } from "./stuck-shims.ts";

const POD_UID = "io.kubernetes.pod.uid";
const QUERY = { timeoutMs: 10_000 };
const STOP = { timeoutMs: 30_000 };
/** A hook is cut off through its signal; no grace is longer than this. */
const PRE_STOP_TIMEOUT_MS = 48 * 3600 * 1000;
/** A timer that fires a moment early must not round the grace up by a second. */
const TIMER_SLACK_MS = 20;
const NODE_NAMESPACE = 2;
/** A stop is a row of short processes with waits between them, so it takes a few to keep a core busy. */
const STOPS_PER_CORE = 4;
const LEAST_PARALLEL_STOPS = 8;

export class CriRuntime implements Runtime {
  readonly parallelStops = Math.max(LEAST_PARALLEL_STOPS, STOPS_PER_CORE * availableParallelism());
  readonly #cri: CriClient;
  readonly #clock: Clock;
  readonly #shims: StuckShims | undefined;

  /** A caller that only reads needs no `shims`. */
  constructor(endpoint: string, clock: Clock, shims?: StuckShims) {
    this.#cri = new CriClient(endpoint, clock);
    this.#clock = clock;
    this.#shims = shims;
  }

  async name(): Promise<string> {
    return (await this.#cri.call("Version", {}, QUERY)).runtimeName;
  }

  async forgetsAtBoot(): Promise<boolean> {
    return (await this.name()) === "cri-o";
  }

  async containers(runtimeUid?: string): Promise<Container[]> {
    const { items } = await this.#cri.call("ListContainers", filterFor(runtimeUid), QUERY);
    return items.filter(isKubelets).map(toContainer);
  }

  async sandboxes(runtimeUid?: string): Promise<Sandbox[]> {
    const { items } = await this.#cri.call("ListPodSandbox", filterFor(runtimeUid), QUERY);
    return items.filter(isKubelets).map(toSandbox);
  }

  async usesHostNetwork(id: string): Promise<boolean> {
    const { status } = await this.#cri.call("PodSandboxStatus", { id }, QUERY);
    return status?.linux?.namespaces?.modes?.network === NODE_NAMESPACE;
  }

  async hostPathsOf({ id }: Container): Promise<string[]> {
    const { status } = await this.#cri.call("ContainerStatus", { id }, QUERY);
    return status?.mounts.map(({ hostPath }) => hostPath) ?? [];
  }

  async exitOf({ id, name }: Container): Promise<Exit> {
    const { status } = await this.#cri.call("ContainerStatus", { id }, QUERY);
    if (!status) throw new Error(`the runtime has no status for container ${name}`);
    const time = (ns: number): string | undefined => (ns > 0 ? new Date(ns / 1e6).toISOString() : undefined);
    return {
      code: status.exitCode,
      reason: status.reason,
      startedAt: time(status.startedAtNs),
      finishedAt: time(status.finishedAtNs),
    };
  }

  async runPreStop(
    container: Container,
    preStop: PreStop & { kind: "exec" | "http" },
    fallbackIp: string | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    if (preStop.kind === "http") {
      return callHttpPreStop(
        preStop,
        preStop.host ?? (await this.#addressOf(container)) ?? fallbackIp ?? "127.0.0.1",
        signal,
      );
    }
    const request = { id: container.id, command: preStop.command };
    const options = { timeoutMs: PRE_STOP_TIMEOUT_MS, signal };
    const { exitCode } = await this.#throughShim(this.#cri.call("ExecSync", request, options));
    if (exitCode !== 0) throw new Error(`the command exited with ${exitCode}`);
  }

  async #addressOf({ sandboxId }: Container): Promise<string | undefined> {
    const { status } = await this.#cri.call("PodSandboxStatus", { id: sandboxId }, QUERY);
    return status?.network?.ip || undefined;
  }

  /** The runtime times the grace, in whole seconds rounded up as by the kubelet. A second call kills at the limit. */
  async stopContainer(container: Container, graceMs: number, limitMs: number): Promise<void> {
    const timeoutSeconds = Math.max(1, Math.ceil((graceMs - TIMER_SLACK_MS) / 1000));
    const stopped = this.#cri.stopOnce({ id: container.id, timeoutSeconds }, { timeoutMs: limitMs + STOP.timeoutMs });
    if (await endsWithin(this.#clock, limitMs, this.#throughShim(stopped))) return;
    await Promise.any([stopped, this.#kill(container)]).catch(() => stopped);
  }

  killContainer(container: Container): Promise<void> {
    return this.#throughShim(this.#kill(container));
  }

  async #kill({ id }: Container): Promise<void> {
    await this.#cri.call("StopContainer", { id, timeoutSeconds: 0 }, STOP);
  }

  async removeContainer({ id }: Container): Promise<void> {
    await this.#cri.call("RemoveContainer", { id }, STOP);
  }

  async stopSandbox(id: string): Promise<void> {
    await this.#throughShim(this.#cri.call("StopPodSandbox", { id }, STOP));
  }

  #throughShim<T>(call: Promise<T>): Promise<T> {
    void this.#shims?.freeDuring(call);
    return call;
  }
}

function filterFor(runtimeUid: string | undefined): object {
  return runtimeUid === undefined ? {} : { filter: { labels: { [POD_UID]: runtimeUid } } };
}

/** What someone started by hand with crictl is not a pod of this node. */
function isKubelets({ labels }: WireContainer | WireSandbox): boolean {
  return Boolean(labels[POD_UID]);
}

function toContainer({ id, sandboxId, metadata, state, labels, annotations }: WireContainer): Container {
  const graceSeconds = Number(annotations["io.kubernetes.pod.terminationGracePeriod"]);
  return {
    id,
    sandboxId,
    podUid: labels[POD_UID] ?? "",
    name: metadata?.name ?? id,
    attempt: metadata?.attempt ?? 0,
    state: state === 0 ? "created" : state === 2 ? "exited" : "running",
    graceMs: graceSeconds >= 0 ? graceSeconds * 1000 : undefined,
    preStop: preStopOf(annotations),
  };
}

function toSandbox({ id, metadata, state, labels, annotations }: WireSandbox): Sandbox {
  return {
    id,
    pod: { namespace: metadata?.namespace ?? "", name: metadata?.name ?? "", uid: labels[POD_UID] ?? "" },
    ready: state === 0,
    isStatic: (annotations["kubernetes.io/config.source"] ?? "api") !== "api",
    labels,
    tierAnnotation: annotations[TIER_ANNOTATION],
  };
}
