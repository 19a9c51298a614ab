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
