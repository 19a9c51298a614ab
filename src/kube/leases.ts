import { json } from "node:stream/consumers";
import type { Clock } from "../base/clock.ts";
import { type Fields, fieldsOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import {
  LEASE_PAGE_SIZE,
  type LeasePage,
  type Leases,
  type PeerLease,
  type StepFilter,
  type StepNote,
} from "../model/leases.ts";
import { isStanding, NODE_STEPS, type NodeStep } from "../plan/node-steps.ts";
import { type Api, FIELD_MANAGER, statusCodeOf } from "./client.ts";

export const LEASES_PATH = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/** A label, so that the API server picks out the few Leases that a reader waits for. */
export const STEP_LABEL = "kubelet-shutdown-agent/step";
export const NOTE_ANNOTATION = "kubelet-shutdown-agent/note";
const USUAL_DURATION_SECONDS = 40;

export function microTime(time: Date): string {
  return time.toISOString().replace("Z", "000Z");
}

export class KubeLeases implements Leases {
  readonly #api: Api;
  readonly #nodeName: string;
  readonly #clock: Clock;

  constructor(api: Api, nodeName: string, clock: Clock) {
    this.#api = api;
    this.#nodeName = nodeName;
    this.#clock = clock;
  }

  async say(step: NodeStep, note: StepNote, signal: AbortSignal): Promise<void> {
    const at = this.#clock.wallTime();
    const renewal = !isStanding(step) && { spec: { renewTime: microTime(at) } };
    await this.#patch({ ...marks(step, JSON.stringify({ ...note, at })), ...renewal }, signal);
  }

  async withdraw(signal: AbortSignal): Promise<void> {
    await this.#patch(marks(null, null), signal).catch((error: unknown) => {
      if (statusCodeOf(error) !== 404) throw error;
    });
  }

  async list(steps: StepFilter, page: string | undefined, signal: AbortSignal): Promise<LeasePage | undefined> {
    const query = {
      labelSelector: selectorFor(steps),
      limit: String(LEASE_PAGE_SIZE),
      ...(page && { continue: page }),
    };
    const response = await this.#api.stream({ method: "GET", path: LEASES_PATH, query, signal }).catch((error) => {
      if (statusCodeOf(error) !== 403) throw error;
    });
    if (!response) return undefined;
    const list = await json(response);
    const serverTimeMs = timeOf(fieldsOf(response, "headers")["date"]) ?? this.#clock.wallTime().getTime();
    return {
      leases: objectsOf(fieldsOf(list)["items"])
        .map((lease) => readLease(lease, serverTimeMs))
        .filter(({ node }) => node !== this.#nodeName),
      next: textOf(fieldsOf(list, "metadata")["continue"]),
      serverTimeMs,
    };
  }

  #patch(body: object, signal: AbortSignal): Promise<unknown> {
    return this.#api.request({ method: "PATCH", path: `${LEASES_PATH}/${this.#nodeName}`, body, signal });
  }
}

function marks(step: NodeStep | null, note: string | null): object {
  return { metadata: { labels: { [STEP_LABEL]: step }, annotations: { [NOTE_ANNOTATION]: note } } };
}

function selectorFor(steps: StepFilter): string {
  if (!steps.includes("none")) return `${STEP_LABEL} in (${steps.join()})`;
  const others = NODE_STEPS.filter((step) => !steps.includes(step));
  return others.length > 0 ? `${STEP_LABEL} notin (${others.join()})` : "";
}

/** The API server stamps each writer's entry in managedFields with its own time. Without one, the writer's has to do. */
export function readLease(lease: Fields, serverTimeMs: number): PeerLease {
  const { name, managedFields } = fieldsOf(lease, "metadata");
  const { renewTime, leaseDurationSeconds } = fieldsOf(lease, "spec");
  const noteText = textOf(fieldsOf(lease, "metadata", "annotations")[NOTE_ANNOTATION]) ?? "";
  const { budgetMs, cluster, elapsedMs, upMs, at } = parseNote(noteText);
  const writers = objectsOf(managedFields);
  const agent = writers.find((entry) => entry["manager"] === FIELD_MANAGER);
  const renewer = writers.find((entry) => "f:renewTime" in fieldsOf(entry, "fieldsV1", "f:spec"));
  const agoMs = (time: unknown): number => Math.max(0, serverTimeMs - (timeOf(time) ?? -Infinity));
  const isRenewedByAgent = renewer !== undefined && renewer === agent;
  return {
    node: textOf(name) ?? "",
    step: NODE_STEPS.find((step) => step === fieldsOf(lease, "metadata", "labels")[STEP_LABEL]),
    note: {
      budgetMs: numberOf(budgetMs),
      cluster: cluster === true,
      elapsedMs: numberOf(elapsedMs),
      upMs: numberOf(upMs),
    },
    said: { stamp: noteText, agoMs: agoMs(agent?.["time"] ?? at) },
    renewed: { stamp: textOf(renewTime) ?? "", agoMs: agoMs(renewer?.["time"] ?? renewTime) },
    isRenewedByAgent,
    durationMs: (numberOf(leaseDurationSeconds) ?? USUAL_DURATION_SECONDS) * 1000,
  };
}

function parseNote(text: string): Fields {
  try {
    return fieldsOf(JSON.parse(text));
  } catch {
    return {};
  }
}

function timeOf(value: unknown): number | undefined {
  return numberOf(Date.parse(textOf(value) ?? ""));
}
