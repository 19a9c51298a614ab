import { isDeepStrictEqual } from "node:util";
import type { KeptWebhooks } from "../model/ports.ts";
import type { Webhook } from "../plan/webhooks.ts";

/** The webhooks in memory, saved at each change. */
export class WebhookCache implements KeptWebhooks {
  readonly #save: (webhooks: readonly Webhook[]) => unknown;
  #webhooks: readonly Webhook[];

  constructor(saved: readonly Webhook[], save: (webhooks: readonly Webhook[]) => unknown) {
    this.#webhooks = saved;
    this.#save = save;
  }

  all(): readonly Webhook[] {
    return this.#webhooks;
  }

  replaceAll(webhooks: readonly Webhook[]): void {
    if (!isDeepStrictEqual(webhooks, this.#webhooks)) this.#save((this.#webhooks = webhooks));
  }
}
