import { writeSync } from "node:fs";
import { NotifyRelay } from "./notify-relay.ts";

/** systemd's notification socket: through the descriptor that the launcher has connected to it, or else a relay. */
export class NotifySocket {
  readonly #path: string;
  #descriptor: number | undefined;
  #relay: NotifyRelay | undefined;

  constructor(path: string, descriptor: number | undefined) {
    this.#path = path;
    this.#descriptor = descriptor;
  }

  /** As `NotifyRelay.send`. */
  send(fields: readonly string[]): boolean {
    try {
      if (this.#descriptor !== undefined) return writeSync(this.#descriptor, fields.join("\n")) > 0;
    } catch (error) {
      // A full queue empties again. A socket that systemd has replaced stays dead.
      if ((error as NodeJS.ErrnoException).code === "EAGAIN") return false;
      this.#descriptor = undefined;
    }
    return (this.#relay ??= new NotifyRelay(this.#path)).send(fields);
  }
}
