import { stringify } from "yaml";
import { loadSettings } from "../config/load.ts";
import { toShownForm } from "../config/show.ts";
import { type CommonOptions, printData } from "./options.ts";

export function configShow(options: CommonOptions): void {
  const shown = toShownForm(loadSettings(options).settings);
  if (options.output !== "text") return printData(options.output, shown);
  const yaml = stringify(shown, { lineWidth: 0, aliasDuplicateObjects: false });
  process.stdout.write(yaml.replace(/^\w+: null$/gm, "$& # detected on the node"));
}
