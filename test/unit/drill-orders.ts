import { makePod, ownedBy } from "./pods.ts";

/** By default a drill of every pod that has a controller, through the volumes. */
export const orderOf = (fields = {}) => ({ through: "volumes", noApi: false, holdMs: 0, ignoredGuards: [], ...fields });

/** It has a controller of its own, and its name as a label. */
export const ownedPod = (name, fields = {}) =>
  makePod(name, { ...ownedBy("StatefulSet", name), labels: { name }, ...fields });
