/** What the API server and etcd spend on Leases, by their processes' times and the server's own metrics. */
import { cpuSecondsOfProgram } from "./processes.ts";

const SERIES = /^apiserver_request_duration_seconds_(sum|count|bucket)\{(.*resource="leases".*)\} (\S+)$/gm;

/** Keys are like `LIST sum`, and `PATCH 0.05` for a bucket. */
async function readHistograms(controlPlane) {
  const values = new Map();
  for (const [, kind, labels, value] of (await controlPlane.kubectl(["get", "--raw=/metrics"])).matchAll(SERIES)) {
    const label = (name) => new RegExp(`\\b${name}="([^"]*)"`).exec(labels)[1];
    const key = `${label("verb")} ${kind === "bucket" ? label("le") : kind}`;
    values.set(key, (values.get(key) ?? 0) + Number(value));
  }
  return values;
}

const cpuSeconds = () => cpuSecondsOfProgram("kube-apiserver") + cpuSecondsOfProgram("etcd");

/** The load while `work` runs, and its result. `p99Ms` is the bound of the bucket that holds the 99th percentile. */
export async function apiLoadDuring(controlPlane, work) {
  const before = await readHistograms(controlPlane);
  const [startMs, cpuBefore] = [performance.now(), cpuSeconds()];
  const result = await work();
  const [seconds, cpu] = [(performance.now() - startMs) / 1000, cpuSeconds() - cpuBefore];
  const after = await readHistograms(controlPlane);
  const latencyOf = (verb) => {
    const grown = (what) => after.get(`${verb} ${what}`) - (before.get(`${verb} ${what}`) ?? 0);
    const bounds = [...after.keys()].filter((key) => key.startsWith(`${verb} `)).map((key) => key.split(" ")[1]);
    const enough = bounds.filter((bound) => Number(bound) > 0 && grown(bound) >= 0.99 * grown("count"));
    return { meanMs: (1000 * grown("sum")) / grown("count"), p99Ms: 1000 * Math.min(...enough.map(Number)) };
  };
  return { result, seconds, cpu, writes: latencyOf("PATCH"), lists: latencyOf("LIST") };
}
