/** As FakeClock, for the thousands of sleepers of a cluster. */
export class SharedClock {
  #nowMs = 0;
  /** The next to wake is the last. Those that an abort has woken stay until their time. */
  #sleepers = [];
  nowMs = () => this.#nowMs;
  wallTime = () => new Date(Date.UTC(2030, 0) + this.#nowMs);

  sleep = (ms, signal?) =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const sleeper = {
        atMs: this.#nowMs + Math.max(0, ms),
        wake: () => (signal?.removeEventListener("abort", sleeper.wake), (sleeper.wake = undefined), resolve()),
      };
      signal?.addEventListener("abort", sleeper.wake);
      if (ms !== Infinity) this.#sleepers.splice(this.#placeOf(sleeper.atMs), 0, sleeper);
    });

  #placeOf(atMs) {
    let [low, high] = [0, this.#sleepers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#sleepers[middle].atMs > atMs) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  async advance(ms) {
    const endMs = this.#nowMs + ms;
    await new Promise(setImmediate);
    while (this.#sleepers.at(-1)?.atMs <= endMs) {
      const { atMs, wake } = this.#sleepers.pop();
      if (!wake) continue;
      this.#nowMs = atMs;
      wake();
      await new Promise(setImmediate);
    }
    this.#nowMs = endMs;
  }

  /** The clock of one host: its uptime is its own, and its wall clock may be wrong. */
  ofHost({ uptimeMs, wallSkewMs }) {
    return {
      nowMs: () => this.#nowMs + uptimeMs,
      wallTime: () => new Date(this.wallTime().getTime() + wallSkewMs),
      sleep: this.sleep,
      setBack: (ms) => void (wallSkewMs -= ms),
    };
  }
}
