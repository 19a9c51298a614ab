import type { LookupAddress } from "node:dns";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import { unescape } from "node:querystring";
import type { SecureContext } from "node:tls";
import { childAbort } from "../base/abort.ts";
import { type Clock, endsWithin } from "../base/clock.ts";
import { readRetryAfterMs } from "../base/retry-after.ts";
import { USER_AGENT } from "../base/version.ts";
import type { NoticeTarget } from "../config/notify.ts";
import type { Notice } from "../model/notice.ts";
import { addressOf } from "./address.ts";
import { bodyOf } from "./body.ts";
import { lookUp } from "./look-up.ts";
import { asNotSent, codeOf, failureOfStatus, noAnswer, type NotSent, type Stage } from "./not-sent.ts";
import { type ReadHostFile, Trust } from "./trust.ts";

const PATIENCE_MS = 10_000;
/** Long enough for the end of a shutdown, when DNS may be gone, to use what its beginning found. */
const LOOKUP_LIFE_MS = 15 * 60_000;
/** Node's quarter of a second gives up on a sound but distant address. */
const NEXT_ADDRESS_AFTER_MS = 1000;

export interface SenderHost {
  readonly clock: Clock;
  readonly isInPod: boolean;
  readonly readHostFile: ReadHostFile;
  readonly lookUp?: typeof lookUp;
}

interface Attempt {
  readonly signal: AbortSignal;
  stage: Stage;
}

/** Posts notices, one try each. The address does not leave this class. */
export class Sender {
  readonly #host: SenderHost;
  readonly #found = new Map<string, { readonly addresses: LookupAddress[]; readonly atMs: number }>();
  readonly #trust: Trust;

  constructor(host: SenderHost) {
    this.#host = host;
    this.#trust = new Trust(host.readHostFile);
  }

  /** Reading the certificates holds the whole process up for a moment, so it is not left until a shutdown. */
  async prepare(target: NoticeTarget): Promise<void> {
    const url = await addressOf(target, this.#host.isInPod).catch(() => undefined);
    if (url) await this.#trustFor(url);
  }

  /** Never rejects. Undefined if the receiver has taken it. */
  async send(target: NoticeTarget, notice: Notice, late: boolean): Promise<NotSent | undefined> {
    const scope = childAbort();
    const attempt: Attempt = { signal: scope.signal, stage: "connecting" };
    const posting = this.#post(target, bodyOf(notice, target.format, late), attempt).then(() => undefined, asNotSent);
    const hasEnded = await endsWithin(this.#host.clock, PATIENCE_MS, posting);
    scope.abort();
    return hasEnded ? posting : noAnswer(PATIENCE_MS / 1000, attempt.stage);
  }

  async #post(target: NoticeTarget, body: object, attempt: Attempt): Promise<void> {
    const url = await addressOf(target, this.#host.isInPod);
    // Node's own decoding throws at a password with a bare % in it.
    const auth = url.username || url.password ? `${unescape(url.username)}:${unescape(url.password)}` : undefined;
    url.username = url.password = "";
    const options = {
      method: "POST",
      headers: { "content-type": "application/json", "user-agent": USER_AGENT },
      auth,
      agent: false,
      signal: attempt.signal,
      secureContext: await this.#trustFor(url),
      lookup: this.#lookupFor(attempt),
      autoSelectFamily: true,
      autoSelectFamilyAttemptTimeout: NEXT_ADDRESS_AFTER_MS,
    };
    const request = (url.protocol === "https:" ? https : http).request(url, options);
    request.on("error", () => undefined).on("finish", () => (attempt.stage = "posted"));
    const [response] = (await once(request.end(JSON.stringify(body)), "response").catch((error: unknown) => {
      // The receiver may have moved, or its authority may have been added to the host since.
      this.#found.delete(url.hostname);
      if (/CERT|SIGNATURE/.test(codeOf(error))) this.#trust.doubt();
      throw error;
    })) as [http.IncomingMessage];
    const { statusCode = 0, headers } = response.destroy();
    if (statusCode < 200 || statusCode >= 300)
      throw Object.assign(failureOfStatus(statusCode), { retryAfterMs: readRetryAfterMs(statusCode, headers) });
  }

  async #trustFor({ protocol }: URL): Promise<SecureContext | undefined> {
    return protocol === "https:" ? this.#trust.context() : undefined;
  }

  #lookupFor(attempt: Attempt): LookupFunction {
    const { clock, lookUp: ask = lookUp } = this.#host;
    const find = async (name: string): Promise<LookupAddress[]> => {
      const known = this.#found.get(name);
      if (known && clock.nowMs() - known.atMs < LOOKUP_LIFE_MS) return known.addresses;
      attempt.stage = "looking up";
      const addresses = await ask(name, attempt.signal);
      attempt.stage = "connecting";
      this.#found.set(name, { addresses, atMs: clock.nowMs() });
      return addresses;
    };
    return (name, _, answer) =>
      void find(name).then(
        (addresses) => answer(null, addresses),
        (error: Error) => answer(error, []),
      );
  }
}
