import { DEFAULT_CONFIG_FILE } from "../../src/config/load.ts";
import { type Flag, flatten, type Operand, type Outline } from "./outline.ts";

type Entry = readonly [term: string, meaning: string];

const DESCRIPTION = [
  "The agent runs on a Kubernetes node beside an unmodified kubelet, and holds a logind inhibitor lock. When the " +
    "host powers off or reboots, it stops the kubelet, stops the pods tier by tier, releases their volumes, marks " +
    "them Terminated and lets go. After the boot it returns the node to service.",
  "Between shutdowns it touches no pod, unless you order a drill.",
];

const EXIT_STATUSES: readonly Entry[] = [
  ["0", "All is well."],
  ["1", "A check or a step failed."],
  ["2", "The usage or the configuration is wrong."],
];

const OTHER_VARIABLES: readonly Entry[] = [
  ["KUBECONFIG", "The kubeconfig files for nodes, report --node-name and plan --cluster, as for kubectl."],
  ["NO_COLOR", "If set, no colour is used, even on a terminal."],
];

function files(name: string): Entry[] {
  return [
    [DEFAULT_CONFIG_FILE, "The configuration. Without it, the defaults apply."],
    [`/etc/default/${name}`, "KSA_ variables for the unit; optional."],
    [`/var/lib/${name}/`, "Reports, and the state that must survive a boot."],
    [`/run/${name}/`, "The control socket, and the state that must only survive a crash."],
    [`/run/${name}/poweroff.yaml`, "What poweroff tells the agent: the keys cluster, within and reason."],
    [`/run/systemd/logind.conf.d/zz-${name}.conf`, "Written when logind's InhibitDelayMaxSec is below the budget."],
    [`/usr/share/${name}/${name}.rules.yaml`, "Alert rules for Prometheus."],
    [`/usr/share/${name}/cluster-reader.yaml`, "The optional reader role, for kubectl apply."],
    [`/usr/share/doc/${name}/examples/config.yaml`, "Every key with its default."],
    [`/usr/share/doc/${name}/`, "The full documentation, the bundled licences and the SBOM."],
  ];
}

/** The roff source of the page for section 8. */
export function manPage(program: Outline, version: string, date: Date): string {
  const { name, description, flags, examples } = program;
  const commands = flatten(program).filter((command) => command.commands.length === 0);
  const variables = flags.flatMap(({ variable, names }): Entry[] =>
    variable ? [[variable, `Stands in for ${names.at(-1)}.`]] : [],
  );
  const day = date.toISOString().slice(0, 10);
  return [
    `.TH ${escape(name.toUpperCase())} 8 ${day} "${escape(version)}" ""`,
    // A flag or a path that is hyphenated or stretched can no longer be searched for or copied.
    ".nr HY 0",
    ".nh",
    ".ad l",
    ".SH NAME",
    `${escape(name)} \\- ${escape(description.replace(/^./, (first) => first.toLowerCase()).replace(/\.$/, ""))}`,
    ".SH SYNOPSIS",
    `${bold(name)} [${italic("options")}] ${italic("command")}`,
    ".SH DESCRIPTION",
    DESCRIPTION.map(escape).join("\n.PP\n"),
    ".SH OPTIONS",
    "These go before or after any command.",
    ...flags.flatMap(flagEntry),
    ".SH COMMANDS",
    ...commands.flatMap(commandSection),
    ".SH EXIT STATUS",
    ...entries(EXIT_STATUSES, bold),
    ".SH ENVIRONMENT",
    "A flag outranks its variable, which outranks the configuration file.",
    ...entries([...variables, ...OTHER_VARIABLES], bold),
    ".SH FILES",
    ...entries(files(name), italic),
    ".SH EXAMPLES",
    ...exampleBlock(examples),
    ".SH SEE ALSO",
    `${bold("systemd-inhibit")}(1), ${bold("logind.conf")}(5), ${bold("systemctl")}(1), ${bold("journalctl")}(1)`,
    "",
  ].join("\n");
}

function commandSection({ path, description, flags, operands, examples }: Outline): string[] {
  const own = flags.filter(({ isInherited }) => !isInherited);
  const usage = [...path, ...(own.length > 0 ? ["[options]"] : []), ...operands.map(operandUsage)].join(" ");
  const described = operands.filter((operand) => operand.description);
  return [
    `.SS "${escape(usage)}"`,
    escape(description.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".")),
    ...entries(
      described.map((operand) => [operand.name, operand.description]),
      italic,
    ),
    ...own.flatMap(flagEntry),
    ...(examples.length > 0 ? [".PP", ...exampleBlock(examples)] : []),
  ];
}

function operandUsage({ name, isRequired, isVariadic }: Operand): string {
  const words = isVariadic ? `${name}...` : name;
  return isRequired ? words : `[${words}]`;
}

function flagEntry({ names, value, details }: Flag): string[] {
  const taken = value ? ` ${italic(value.name)}${value.isVariadic ? "..." : ""}` : "";
  return [".TP", names.map(bold).join(", ") + taken, escape(details)];
}

function entries(list: readonly Entry[], font: (text: string) => string): string[] {
  return list.flatMap(([term, meaning]) => [".TP", font(term), escape(meaning)]);
}

function exampleBlock(lines: readonly string[]): string[] {
  return [".RS 4", ".EX", ...lines.flatMap(foldCommand).map(escape), ".EE", ".RE"];
}

/** Breaks a pipeline so that it fits a terminal and can still be pasted. */
function foldCommand(line: string): string[] {
  return line.startsWith("#") ? [line] : line.replaceAll(" | ", " |\n  ").split("\n");
}

const bold = (text: string): string => `\\fB${escape(text)}\\fR`;
const italic = (text: string): string => `\\fI${escape(text)}\\fR`;

/** Left as they are, these would be set as typographer's signs, which no shell understands. */
const ESCAPES: Readonly<Record<string, string>> = {
  "\\": "\\e",
  "-": "\\-",
  "'": "\\(aq",
  '"': "\\(dq",
  "`": "\\(ga",
  "^": "\\(ha",
  "~": "\\(ti",
};

function escape(text: string): string {
  return text.replace(/[\\\-'"`^~]/g, (sign) => ESCAPES[sign] ?? sign).replace(/^\./gm, "\\&.");
}
