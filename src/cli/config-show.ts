import { stringify } from "yaml";
import { loadSettings } from "../config/load.ts";
import { toShownForm } from "../config/show.ts";
import { type CommonOptions, printData } from "./options.ts";

export function configShow(options: CommonOptions): void {
  const shown = toShownForm(loadSettings(options).settings);
  if (options.output !== "text") return printData(options.output, shown);
  // Helm and Ansible read YAML 1.1, in which a word such as `no` needs quotes.
  const yaml = stringify(shown, { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false });
  process.stdout.write(yaml.replace(/^\w+: null$/gm, "$& # detected on the node"));
}
