/**
 * A report is named after its start by the wall clock, which a host with no battery sets back at every boot. Whenever a
 * new report would sort before an earlier one, a file is written with their true order.
 */
import * as z from "zod";
import { readStored } from "./stored-file.ts";

export const ORDER_FILE = "report-order.json";

const orderFile = z.object({ names: z.array(z.string()) });

/** Oldest first. A damaged file counts as none, as the names then still give an order. */
export async function readOrder(path: string): Promise<readonly string[]> {
  return (await readStored(path, orderFile).catch(() => undefined))?.names ?? [];
}

/** Oldest first. Those that are not `noted` came after the note. */
export function oldestFirst(names: readonly string[], noted: readonly string[]): string[] {
  const known = new Set(noted.filter((name) => names.includes(name)));
  return [...known, ...names.filter((name) => !known.has(name)).sort()];
}
