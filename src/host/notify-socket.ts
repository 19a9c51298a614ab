import { writeSync } from "node:fs";

/**
 * systemd's notification socket, through the descriptor that the launcher has connected to it. Starting systemd-notify
 * for every heartbeat would be most of an idle agent's work.
 */
export class NotifySocket {
  #descriptor: number | undefined;

  constructor(descriptor: number | undefined) {
    this.#descriptor = descriptor;
  }

  /** Says whether the message has gone. */
  send(fields: readonly string[]): boolean {
    try {
      return this.#descriptor !== undefined && writeSync(this.#descriptor, fields.join("\n")) > 0;
    } catch (error) {
      // A full queue empties again. A socket that systemd has replaced stays dead.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") this.#descriptor = undefined;
      return false;
    }
  }
}
