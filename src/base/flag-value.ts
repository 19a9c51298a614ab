/** The last value given for a flag. Kubernetes' programs take `_` in a flag's name for `-`. */
export function flagValue(argv: readonly string[], flag: string): string | undefined {
  let value: string | undefined;
  for (const [index, argument] of argv.entries()) {
    const [, name, inline] = /^--([\w-]+)(?:=([^]*))?$/.exec(argument) ?? [];
    if (name?.replaceAll("_", "-") === flag) value = inline ?? argv[index + 1];
  }
  return value || undefined;
}
