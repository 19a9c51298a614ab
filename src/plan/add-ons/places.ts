/**
 * Every place that the catalogue gives. A tier's time is divided among its parts, so add-ons share these few.
 *
 * Before a storage part begins, the volumes of all pods stopped so far are released. So a pod that may have a claim of
 * its own must stop in an earlier part than whatever serves that claim, and the drivers come last.
 */
import type { Place } from "./entry.ts";

export const WORKLOADS: Place = { tier: "workloads" };
export const LOG_SHIPPERS: Place = { tier: "workloads", part: { name: "log shippers", order: 1 } };

/** Their own claims may be on a gateway. */
export const FRONT_ENDS: Place = { tier: "storage", part: { name: "front ends", order: -4 }, servesDisks: true };
export const GATEWAYS: Place = { tier: "storage", part: { name: "gateways", order: -3 }, servesDisks: true };
export const DISK_SERVERS: Place = { tier: "storage", part: { name: "disk servers", order: -2 }, servesDisks: true };
export const MONITORS: Place = { tier: "storage", part: { name: "monitors", order: -1 }, servesDisks: true };
export const DRIVERS: Place = { tier: "storage", servesDisks: true };
/** With the drivers, though no volume in use depends on it. */
export const BESIDE_DRIVERS: Place = { tier: "storage" };

export const NETWORK: Place = { tier: "network" };
export const API_ADDRESS: Place = { tier: "network", part: { name: "API address", order: 1 } };
