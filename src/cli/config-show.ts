import { loadSettings } from "../config/load.ts";
import { toShownForm, toShownText } from "../config/show.ts";
import { type CommonOptions, printData } from "./options.ts";

export function configShow(options: CommonOptions): void {
  const { settings } = loadSettings(options);
  if (options.output === "text") process.stdout.write(toShownText(settings));
  else printData(options.output, toShownForm(settings));
}
