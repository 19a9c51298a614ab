const CODES = { good: 32, warn: 33, bad: 31, accent: 36, bold: 1, dim: 2 } as const;

export type Tone = keyof typeof CODES;

/** What a rendering may assume about where it is shown. */
export interface Style {
  readonly columns: number;
  paint(tone: Tone | undefined, text: string): string;
}

export function createStyle(colour: boolean, columns = 100): Style {
  return { columns, paint: (tone, text) => (colour && tone && text ? `\x1b[${CODES[tone]}m${text}\x1b[0m` : text) };
}
