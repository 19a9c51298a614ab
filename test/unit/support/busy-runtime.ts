const TICK_MS = 20;

/**
 * Gives a FakeNode's runtime processors to share: delivering a signal and confirming an exit each take `workMs` of
 * them, and a simple call a small part of that. Returns what it has seen; `mostAtOnce` counts the stops that it was working on.
 */
export function makeRuntimeBusy(node, workMs) {
  const { clock, ports } = node;
  const { stopContainer } = ports.runtime;
  const jobs = new Set();
  const seen = { mostAtOnce: 0 };

  async function share() {
    while (jobs.size > 0) {
      await clock.sleep(TICK_MS);
      const shareMs = TICK_MS / jobs.size;
      for (const job of [...jobs]) if ((job.leftMs -= shareMs) <= 0 && jobs.delete(job)) job.done();
    }
  }

  const work = () =>
    new Promise((done) => {
      jobs.add({ leftMs: workMs, done });
      seen.mostAtOnce = Math.max(seen.mostAtOnce, jobs.size);
      if (jobs.size === 1) void share();
    });

  ports.runtime.stopContainer = async (container, graceMs, limitMs) => {
    const limitAtMs = clock.nowMs() + limitMs;
    await work();
    await stopContainer(container, graceMs, limitAtMs - clock.nowMs());
    await work();
  };
  ports.runtime.name = () => clock.sleep((1 + jobs.size) * (workMs / 25));
  return seen;
}
