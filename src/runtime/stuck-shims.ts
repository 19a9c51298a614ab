import { type Clock, endsBy } from "../base/clock.ts";

const FIRST_LOOK_MS = 1000;
/** The shim gives up by itself after this long. */
const SHIM_PATIENCE_MS = 30_000;

/**
 * Opens and closes each deleted exec pipe that a shim holds, and neither reads nor writes. A pod can name its process
 * and files as it likes, so only root's processes in the host's PID namespace count.
 */
export const FREE_SHIMS_SCRIPT = `
folders=
for name in $(grep -ls '^containerd-shim' /proc/[0-9]*/comm); do
  process=\${name%/comm}
  if [ -O "$process" ] && [ "$process/ns/pid" -ef /proc/self/ns/pid ]; then folders="$folders $process/fd"; fi
done
[ -n "$folders" ] || exit 0
for pipe in $(find $folders -lname '*/containers/*/io/*-std??? (deleted)' 2>/dev/null); do
  if [ -p "$pipe" ]; then true <>"$pipe" || true; fi
done
`;

/**
 * When an exec's caller goes away while it starts, containerd may delete the output pipe that the pod's shim is about
 * to open. The shim then waits for a reader, and no stop of that container ends until it gives up. Stopping the kubelet
 * does this to its exec probes, and a crash of the agent to its hooks. Any reader ends the wait.
 */
export class StuckShims {
  readonly #clock: Clock;
  readonly #free: () => Promise<unknown>;
  #openCalls = 0;
  #lookedAtMs = -Infinity;
  #gapMs = 0;

  /** `free` runs FREE_SHIMS_SCRIPT on the host, and never rejects. */
  constructor(clock: Clock, free: () => Promise<unknown>) {
    this.#clock = clock;
    this.#free = free;
  }

  /** Looks at growing intervals while `call` is open, since a stuck shim cannot be told from a slow container. */
  async freeDuring(call: Promise<unknown>): Promise<void> {
    if (this.#openCalls++ === 0) this.#startOver();
    // A call that fails may be an exec that was cut off.
    const settled = call.catch(() => this.#startOver()).finally(() => this.#openCalls--);
    const startMs = this.#clock.nowMs();
    for (let afterMs = FIRST_LOOK_MS; afterMs < SHIM_PATIENCE_MS; afterMs *= 2) {
      if (await endsBy(this.#clock, startMs + afterMs, settled)) return;
      this.#look();
    }
  }

  #startOver(): void {
    this.#gapMs = 0;
  }

  /** One look frees every shim, and on a full node it costs as much as a few stops. So they get rarer until there is a new cause. */
  #look(): void {
    if (this.#clock.nowMs() < this.#lookedAtMs + Math.max(this.#gapMs, FIRST_LOOK_MS)) return;
    this.#lookedAtMs = this.#clock.nowMs();
    this.#gapMs = Math.max(FIRST_LOOK_MS, 2 * this.#gapMs);
    void this.#free();
  }
}
