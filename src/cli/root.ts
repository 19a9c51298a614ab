import { ConfigError } from "../config/errors.ts";

export function requireRoot(command: string, remedy: string): void {
  if (process.platform !== "linux" || process.getuid?.() !== 0) {
    throw new ConfigError(`${command} needs root on a Linux node; ${remedy}`);
  }
}
