import type { Clock } from "../base/clock.ts";
import type { Api, ApiRequest } from "../kube/client.ts";

/** The rest of one a minute goes to reading the webhooks. */
const REQUESTS_PER_MINUTE = 0.75;
/** Enough to repeat every request once, as after a boot at which the API was not quite ready. */
const MOST_SAVED = 40;

/** Counts requests against an allowance that grows with time. It holds none back: the caller asks `affords` first. */
export class RationedApi implements Api {
  readonly #api: Api;
  readonly #clock: Clock;
  #allowance = MOST_SAVED;
  #reckonedAtMs: number;

  constructor(api: Api, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
    this.#reckonedAtMs = clock.nowMs();
  }

  affords(requests: number): boolean {
    const nowMs = this.#clock.nowMs();
    const earned = ((nowMs - this.#reckonedAtMs) / 60_000) * REQUESTS_PER_MINUTE;
    this.#allowance = Math.min(MOST_SAVED, this.#allowance + earned);
    this.#reckonedAtMs = nowMs;
    return this.#allowance >= Math.min(requests, MOST_SAVED);
  }

  request(request: ApiRequest): Promise<unknown> {
    this.#allowance--;
    return this.#api.request(request);
  }

  stream(request: ApiRequest): Promise<NodeJS.ReadableStream> {
    this.#allowance--;
    return this.#api.stream(request);
  }
}
