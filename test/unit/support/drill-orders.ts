import { makePod, ownedBy } from "./pods.ts";

/** By default a drill of every pod that has a controller, through the volumes. */
export const orderOf = (fields = {}) => ({ through: "volumes", noApi: false, holdMs: 0, ignoredGuards: [], ...fields });

/** It has a controller of its own, and its name as a label. */
export const ownedPod = (name, fields = {}) =>
  makePod(name, { ...ownedBy("StatefulSet", name), labels: { name }, ...fields });

export const reportOf = (fields = {}) => ({
  agentVersion: "0",
  node: "node",
  bootId: "boot-1",
  trigger: "logind",
  observeOnly: false,
  outcome: "clean",
  startedAt: "2026-01-02T03:04:05.678Z",
  durationMs: 0,
  budgetMs: 100_000,
  windowMs: 100_000,
  stages: [],
  pods: [],
  problems: [],
  ...fields,
});
