const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  "\u00b5s": 1e-3,
  "\u03bcs": 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};

/** Reads Go's duration grammar, as the kubelet does, to the nearest millisecond. Undefined if the text is not one. */
export function parseDurationMs(text: string): number | undefined {
  const body = text.replace(/^[+-]/, "");
  if (body === "0") return 0;
  const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h)/y;
  let totalMs = 0;
  do {
    const [, amount, unit] = term.exec(body) ?? [];
    if (unit === undefined) return undefined;
    totalMs += Number(amount) * (UNIT_MS[unit] ?? NaN);
  } while (term.lastIndex < body.length);
  // What is not zero must not become zero, which has a meaning of its own.
  const roundedMs = totalMs > 0 ? Math.max(1, Math.round(totalMs)) : 0;
  return text.startsWith("-") && roundedMs > 0 ? -roundedMs : roundedMs;
}

export function formatDuration(ms: number): string {
  return `${Math.round(ms) / 1000}s`;
}
