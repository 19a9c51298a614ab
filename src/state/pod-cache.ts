import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../base/clock.ts";
import type { PodSource } from "../model/ports.ts";
import type { Pod } from "../plan/pod.ts";

const SAVE_DELAY_MS = 2000;

/** The node's pods in memory, saved shortly after each change so that a start without the API can still plan. */
export class PodCache implements PodSource {
  readonly #pods: Map<string, Pod>;
  readonly #listeners = new Set<(pod: Pod) => void>();
  readonly #clock: Clock;
  readonly #save: (pods: Pod[]) => Promise<unknown>;
  #savePending = false;

  constructor(saved: readonly Pod[], clock: Clock, save: (pods: Pod[]) => Promise<unknown>) {
    this.#pods = new Map(saved.map((pod) => [pod.uid, pod]));
    this.#clock = clock;
    this.#save = save;
  }

  all(): Pod[] {
    return [...this.#pods.values()];
  }

  get(uid: string): Pod | undefined {
    return this.#pods.get(uid);
  }

  onChange(listener: (pod: Pod) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  replaceAll(pods: readonly Pod[]): void {
    const listed = new Set(pods.map(({ uid }) => uid));
    for (const uid of this.#pods.keys()) if (!listed.has(uid)) this.remove(uid);
    for (const pod of pods) this.put(pod);
  }

  put(pod: Pod): void {
    if (isDeepStrictEqual(this.#pods.get(pod.uid), pod)) return;
    this.#pods.set(pod.uid, pod);
    this.#saveSoon();
    for (const listener of this.#listeners) listener(pod);
  }

  remove(uid: string): void {
    if (this.#pods.delete(uid)) this.#saveSoon();
  }

  /** Saves now what would have been saved shortly. */
  async flush(): Promise<void> {
    if (!this.#savePending) return;
    this.#savePending = false;
    await this.#save(this.all());
  }

  #saveSoon(): void {
    if (this.#savePending) return;
    this.#savePending = true;
    void this.#clock.sleep(SAVE_DELAY_MS).then(() => this.flush());
  }
}
