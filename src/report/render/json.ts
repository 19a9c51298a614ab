import { FORMAT_VERSION } from "../../model/formats.ts";
import type { Report } from "../../model/report.ts";
import { jsonLines } from "../../text/json.ts";

/** As it is stored, so that it can be read back. */
export function storedForm(report: Report): object {
  return { formatVersion: FORMAT_VERSION, ...report };
}

export function renderJson(report: Report): string[] {
  return jsonLines(storedForm(report));
}
