import { sum } from "./budget.ts";

/**
 * Divides a period evenly, except that whoever wants less leaves the rest to the others. What nobody wants is spread
 * over all. The shares are whole, and add up to the period.
 */
export function divide(periodMs: number, wantsMs: readonly number[]): number[] {
  const spareMs = Math.max(0, periodMs - sum(wantsMs));
  const modestFirst = wantsMs
    .map((wantMs, index) => ({ index, mostMs: wantMs + Math.ceil(spareMs / wantsMs.length) }))
    .sort((a, b) => Number(a.mostMs > b.mostMs) - Number(a.mostMs < b.mostMs));
  const sharesMs = wantsMs.map(() => 0);
  for (const [served, { index, mostMs }] of modestFirst.entries()) {
    const [leftMs, waiting] = [periodMs - sum(sharesMs), wantsMs.length - served];
    sharesMs[index] = waiting === 1 ? leftMs : Math.floor(Math.min(mostMs, leftMs / waiting));
  }
  return sharesMs;
}

/** A period of which `divide` gives each what it needs, as far as it wants that. A need beyond the want is added. */
export function periodThatGives(needsMs: readonly number[], wantsMs: readonly number[]): number {
  const levelMs = Math.max(...needsMs);
  return sum(needsMs.map((needMs, index) => Math.max(needMs, Math.min(wantsMs[index] ?? Infinity, levelMs))));
}
