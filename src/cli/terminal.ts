import { createStyle, type Style } from "../text/style.ts";

/** Colour only on a terminal, and not against NO_COLOR. */
export function terminalStyle({ isTTY, columns }: NodeJS.WriteStream = process.stdout): Style {
  const colour = isTTY && !process.env["NO_COLOR"] && process.env["TERM"] !== "dumb";
  return createStyle(colour, (isTTY && columns) || undefined);
}

export function printLines(lines: readonly string[], stream: NodeJS.WriteStream = process.stdout): void {
  if (lines.length > 0) stream.write(`${lines.join("\n")}\n`);
}

/** Exits once the output is written. Connections to the bus and the API would keep the process alive. */
export async function exitWith(status: number): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
  process.exit(status || process.exitCode);
}
