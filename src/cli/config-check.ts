import { formatDuration } from "../base/duration.ts";
import { ConfigError } from "../config/errors.ts";
import { DEFAULT_CONFIG_FILE, loadSettings } from "../config/load.ts";
import { budgetMs } from "../plan/budget.ts";
import { type CommonOptions, printData } from "./options.ts";

export function configCheck(options: CommonOptions): void {
  try {
    const { settings, file, warnings } = loadSettings(options);
    for (const warning of warnings) process.stderr.write(`Warning: ${warning}.\n`);
    const budget = budgetMs(settings);
    if (options.output !== "text")
      return printData(options.output, {
        valid: true,
        file: file ?? null,
        budgetSeconds: budget / 1000,
        ...(warnings.length > 0 && { warnings }),
      });
    const subject =
      file === undefined ? `There is no ${DEFAULT_CONFIG_FILE}, so the defaults apply` : `${file} is valid`;
    process.stdout.write(`${subject}. A shutdown may take up to ${formatDuration(budget)}.\n`);
  } catch (error) {
    if (error instanceof ConfigError && options.output !== "text")
      printData(options.output, { valid: false, error: error.message });
    throw error;
  }
}
