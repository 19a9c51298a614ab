import { printLines, terminalStyle } from "./terminal.ts";

const REDRAW_MS = 250;
const CLEAR_LINE = "\r\x1b[K";

/** Prints lines as they come. On a terminal, a line of status below them is kept up to date. */
export class LiveLines {
  readonly #stream: NodeJS.WriteStream;
  readonly #status: () => string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(stream: NodeJS.WriteStream, status: () => string | undefined) {
    this.#stream = stream;
    this.#status = status;
    if (stream.isTTY && process.env["TERM"] !== "dumb") this.#timer = setInterval(() => this.print([]), REDRAW_MS);
  }

  print(lines: readonly string[]): void {
    if (this.#timer) this.#stream.write(CLEAR_LINE);
    printLines(lines, this.#stream);
    const status = this.#timer && this.#status();
    const style = terminalStyle(this.#stream);
    // A line that wraps could not be cleared.
    if (status) this.#stream.write(style.paint("dim", status.slice(0, style.columns - 1)));
  }

  close(): void {
    if (this.#timer) this.#stream.write(CLEAR_LINE);
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
