import { FORMAT_VERSION } from "../../state/formats.ts";
import type { Report } from "../report.ts";

/** The stored form, so that it can be read back. */
export function renderJson(report: Report): string[] {
  return jsonLines({ formatVersion: FORMAT_VERSION, ...report });
}

/** In ASCII: JSON lets some characters through that a terminal obeys, and PowerShell recodes what it redirects. */
export function jsonLines(value: object): string[] {
  return JSON.stringify(value, undefined, 2)
    .replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .split("\n");
}
