/** A hook that takes `ms` and then exits with `code`. Without `ms` it hangs. */
export const hookThat = (name, when, { ms = Infinity, code = 0, timeout = "10s" } = {}) => ({
  name,
  when,
  command: ["pretend", String(ms), String(code)],
  timeout,
});

/** The host's side of the hooks, which outlives the agent's processes. It runs what `hookThat` describes. */
export class FakeHooks {
  runs = [];
  #clock;
  #note;

  constructor(clock, note) {
    this.#clock = clock;
    this.#note = note;
  }

  get running() {
    return this.runs.filter(({ end }) => !end);
  }

  factsOf = (name) => this.runs.findLast(({ facts }) => facts.hook === name)?.facts;

  async start({ id, command, input, environment, timeoutMs }) {
    for (const other of this.running) this.#end(other, { result: "interrupted" });
    const [ms, exitCode] = command.slice(1).map(Number);
    const run = { id, facts: JSON.parse(input), environment, over: new AbortController() };
    this.runs.push(run);
    this.#note(`start ${run.facts.hook}`, run);
    const end = ms < timeoutMs ? { result: exitCode === 0 ? "ok" : "failed", exitCode } : { result: "timeout" };
    void this.#clock.sleep(Math.min(ms, timeoutMs), run.over.signal).then(() => this.#end(run, end));
  }

  async awaitEnd(id, signal) {
    const run = this.runs.findLast((other) => other.id === id);
    if (!run) return { result: "interrupted" };
    const waiting = AbortSignal.any([signal, run.over.signal]);
    if (!waiting.aborted) await new Promise((resolve) => waiting.addEventListener("abort", resolve));
    return run.end;
  }

  async kill(id) {
    for (const run of this.running) if (run.id === id) this.#end(run, { result: "interrupted" });
  }

  /** As a boot does. */
  forgetAll() {
    for (const run of this.running) this.#end(run, { result: "interrupted" });
    this.runs = [];
  }

  #end(run, end) {
    if (run.end) return;
    run.end = { ...end, output: `first\nlast words of ${run.facts.hook}\n` };
    this.#note(`end ${run.facts.hook}`, run);
    run.over.abort();
  }
}
