import { ConfigError } from "../config/errors.ts";

export function isRoot(): boolean {
  return process.platform === "linux" && process.getuid?.() === 0;
}

export function requireRoot(command: string, remedy = "run it with sudo, on the node itself"): void {
  if (!isRoot()) {
    throw new ConfigError(`${command} needs root on a Linux node; ${remedy}`);
  }
}
