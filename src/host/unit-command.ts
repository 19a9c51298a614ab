/** Works out a service's command line from its unit, since at boot the kubelet has no process to look at yet. */

type Environment = ReadonlyMap<string, string>;

function unquote(text: string): string {
  return text.replace(
    /"((?:[^"\\]|\\[^])*)"|'([^']*)'|\\([^])/g,
    (_, double?: string, single?: string, escaped?: string) =>
      double === undefined ? (single ?? escaped ?? "") : double.replace(/\\(["\\`$])/g, "$1"),
  );
}

/** The assignments of an EnvironmentFile. Quotes count only at the start of a value, and may span lines. */
export function parseEnvironmentFile(text: string): [string, string][] {
  const joined = text
    .replaceAll("\r\n", "\n")
    .replace(/^[ \t]*[#;].*$/gm, "")
    .replaceAll("\\\n", "");
  const assignments = joined.matchAll(/^[ \t]*(\w+)[ \t]*=[ \t]*("(?:[^"\\]|\\[^])*"|'[^']*')?(.*)$/gm);
  return [...assignments].map(([, name = "", quoted = "", rest = ""]) => [name, unquote(quoted) + rest.trimEnd()]);
}

/** As systemd does it: `$NAME` as a whole argument is split into words, and `${NAME}` is put in as it is. */
export function expandArguments(argv: readonly string[], environment: Environment): string[] {
  return argv.flatMap((argument) => {
    const name = /^\$(\w+)$/.exec(argument)?.[1];
    if (name === undefined) return argument.replace(/\$\{(\w+)\}/g, (_, inner: string) => environment.get(inner) ?? "");
    return (environment.get(name)?.match(/(?:"(?:[^"\\]|\\[^])*"|'[^']*'|\S)+/g) ?? []).map(unquote);
  });
}
