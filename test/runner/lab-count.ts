import { availableParallelism, totalmem } from "node:os";

/** A lab's nodes live in memory. */
const BYTES_PER_LAB = 4 * 2 ** 30;

/** How many labs run side by side. One keeps about half a processor busy. */
export function labCount(wanted = process.env.KSA_LABS, processors = availableParallelism(), bytes = totalmem()) {
  if (!wanted) return Math.max(1, Math.min(2 * processors, Math.floor(bytes / BYTES_PER_LAB)));
  if (!/^[1-9]\d*$/.test(wanted)) throw new Error(`KSA_LABS is "${wanted}"; give a whole number, 1 or more`);
  return Number(wanted);
}
