/** Nothing goes wrong in these. A scenario that is written by hand adds its particulars. */
export const promptPod = {
  tier: "workloads",
  priority: 0,
  graceMs: 30_000,
  main: { stopMs: 0, codeOnSignal: 0 },
  sidecars: [],
  volumes: [],
};

export const quietScenario = {
  trigger: "logind",
  crashesAtMs: [],
  restartsAtMs: [],
  volumes: [],
  periods: { shutdownGracePeriod: "40s", shutdownGracePeriodCriticalPods: "5s" },
  limitMs: Infinity,
  apiAtStart: "up",
  apiChanges: [],
  apiLatencyMs: 1,
  runtimeLatencyMs: 0,
  busLatencyMs: 0,
  kubeletStopMs: 0,
  othersMarks: [],
  jitterSeed: 1,
};
