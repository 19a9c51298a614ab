/** The commands and their flags. Each is loaded on demand, so that it needs none of the others' libraries. */
import { Command, Option } from "commander";
import { VERSION } from "../base/version.ts";
import { addCommonOptions, declarePoweroff, durationOption } from "../config/flags.ts";
import { GUARD_IDS } from "../plan/drill.ts";
import { TIERS } from "../plan/policy.ts";
import { configCheck } from "./config-check.ts";
import { configShow } from "./config-show.ts";

export const NAME = "kubelet-shutdown-agent";

/** Each is a command line and, if it needs one, a comment. */
function examples(...entries: readonly (readonly [string, string?])[]): string {
  const lines = entries.flatMap(([line, comment]) => [...(comment ? [`  # ${comment}`] : []), `  ${line}`]);
  return `\nExamples:\n${lines.join("\n")}`;
}

export function createProgram(): Command {
  const program = new Command(NAME)
    .description("Stops a Kubernetes node's pods in a safe order when its host shuts down.")
    .version(VERSION)
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError("(add --help for usage)")
    .addHelpText(
      "after",
      examples(
        [`${NAME} plan --example`, "see what a shutdown does; needs no root or cluster"],
        [`sudo ${NAME} doctor`, "on a node: will it work?"],
        [`sudo ${NAME} report`, "on a node: did it work?"],
      ),
    )
    .exitOverride();
  addCommonOptions(program);
  const commands = [addRun, addPlan, addDoctor, addDrill, addPoweroff, addReport, addRestore, addReload, addCleanup];
  for (const add of [...commands, addNodes, addNotify, addConfig]) add(program);
  return program;
}

function addRun(program: Command): void {
  program
    .command("run")
    .description("run the agent: delay each shutdown until the kubelet and then the pods are stopped (needs root)")
    .addHelpText("after", examples([`systemctl status ${NAME}`, "the package runs it as a unit"]))
    .action(async (_, command: Command) => (await import("./run.ts")).run(command.optsWithGlobals()));
}

function addPlan(program: Command): void {
  program
    .command("plan")
    .description("show the order and the time that a shutdown would give each pod; changes nothing")
    .option("--pods <file>", "plan for the output of kubectl get pods -o json or yaml; - is standard input")
    .addOption(new Option("--example", "plan for a built-in sample").conflicts("pods"))
    .addOption(new Option("--cluster", "from a workstation: all nodes going down at once").conflicts("example"))
    .option("--context <name>", "with --cluster, the kubeconfig's context (default: its current one)")
    .option(
      "--limit <duration>",
      "assume that logind delays a shutdown at most this long (InhibitDelayMaxSec)",
      durationOption,
    )
    .option(
      "--within <duration>",
      "assume that the pods have this long in all, as with poweroff --within",
      durationOption,
    )
    .option("--strict", "exit 1 if a pod may get less time than it asks for")
    .addHelpText(
      "after",
      examples(
        [`sudo ${NAME} plan`, "this node's pods"],
        [`${NAME} plan --example --limit 30s`, "anywhere: what a short logind limit does"],
        [
          `kubectl get pods -A --field-selector spec.nodeName=node-1 -o json | ${NAME} plan --pods - --strict`,
          "from a workstation",
        ],
        [`${NAME} plan --cluster --within 60s`, "a power cut: the order across nodes, and the worst case"],
      ),
    )
    .action(async (_, command: Command) => (await import("./plan.ts")).plan(command.optsWithGlobals()));
}

function addDoctor(program: Command): void {
  program
    .command("doctor")
    .description("check that a shutdown of this node will work, and say how to fix it; changes nothing (needs root)")
    .option("--strict", "exit 1 on a warning too")
    .addHelpText("after", examples([`sudo ${NAME} doctor`], [`sudo ${NAME} doctor --strict -o json`, "for a script"]))
    .action(async (_, command: Command) => (await import("./doctor.ts")).doctor(command.optsWithGlobals()));
}

function addDrill(program: Command): void {
  program
    .command("drill")
    .description(
      "really stop this node's pods as a shutdown would, without powering off, then put it back in service (needs root)",
    )
    .option("--confirm <node>", "this node's name; without it, only the plan and the safety checks (guards) are shown")
    .addOption(
      new Option("--through <tier>", "the last group of pods to stop, in the order that plan shows")
        .choices(TIERS)
        .default("volumes"),
    )
    .option("-l, --selector <labels>", "stop only the pods that match, as for kubectl get -l")
    .option("--no-api", "rehearse a dead control plane")
    .option("--hold <duration>", "wait this long, at most 1h, before the node is put back in service", durationOption)
    .option("--reason <text>", "why; it goes into the report and the node's Event")
    .option("--ignore-guard <id...>", `go ahead although this safety check refuses: ${GUARD_IDS.join(", ")}`)
    .option("--detach", "exit once the drill has begun; report shows the result")
    .addHelpText(
      "after",
      examples(
        [`sudo ${NAME} drill`, "see what it would do"],
        [`sudo ${NAME} drill --confirm node-1 --selector app=web --reason "first try"`, "start small"],
        [`sudo ${NAME} drill --confirm node-1 --through network --hold 2m`, "go further, and leave time to look"],
      ),
    )
    .action(async (_, command: Command) => (await import("./drill.ts")).drill(command.optsWithGlobals()));
}

function addPoweroff(program: Command): void {
  declarePoweroff(program)
    .description("power this host off without asking, even if the agent or the API is broken (needs root)")
    .addHelpText(
      "after",
      examples(
        [`sudo ${NAME} poweroff --cluster --within 60s --dry-run`, "see which pods would be short of time"],
        [`sudo ${NAME} poweroff --cluster --reason "work on the mains"`, "on every node at once"],
        [`sudo ${NAME} poweroff --reboot --within 30s`, "this node alone, in a hurry"],
      ),
    )
    .action(async (_, command: Command) => (await import("./poweroff.ts")).poweroff(command.optsWithGlobals()));
}

function addReport(program: Command): void {
  program
    .command("report")
    .description("show what happened in the last shutdown or drill (needs root, except for a file or with --node-name)")
    .argument("[id-or-file]", "an id from --list, or a report that was saved with -o json or yaml; - is standard input")
    .option("--list", "list the reports that are kept")
    .option("--context <name>", "with --node-name, the kubeconfig's context (default: its current one)")
    .addHelpText(
      "after",
      examples(
        [`sudo ${NAME} report`],
        [`sudo ${NAME} report --list`],
        [`${NAME} report --node-name node-1`, "from a workstation: a summary of its last shutdown"],
        [`sudo ${NAME} report -o html > report.html`, "one page that needs nothing else"],
        [`${NAME} report saved.json -o markdown`, "for a ticket"],
      ),
    )
    .action(async (subject: string | undefined, _, command: Command) =>
      (await import("./report.ts")).report(subject, command.optsWithGlobals()),
    );
}

function addRestore(program: Command): void {
  program
    .command("restore")
    .description("return the node to service: start the kubelet, and remove the agent's cordon and taints (needs root)")
    .addHelpText(
      "after",
      examples([`sudo ${NAME} restore`, "with or without a running agent"], [`sudo ${NAME} restore -o json`]),
    )
    .action(async (_, command: Command) => (await import("./restore.ts")).restore(command.optsWithGlobals()));
}

function addReload(program: Command): void {
  program
    .command("reload")
    .description("have the running agent apply its configuration file; a wrong one changes nothing (needs root)")
    .addHelpText("after", examples([`sudo ${NAME} reload`, `what systemctl reload ${NAME} runs`]))
    .action(async (_, command: Command) => (await import("./reload.ts")).reload(command.optsWithGlobals()));
}

function addCleanup(program: Command): void {
  program
    .command("cleanup")
    .description(
      "remove what a stopped agent left on the node: shutdown lock, timer, logind setting, cordon and taints (needs root)",
    )
    .addHelpText("after", examples([`sudo ${NAME} cleanup`, "removing the package runs it"]))
    .action(async (_, command: Command) => (await import("./cleanup.ts")).cleanup(command.optsWithGlobals()));
}

function addNodes(program: Command): void {
  program
    .command("nodes")
    .description("from a workstation, list every node's agent and last outcome, and flag problems")
    .option("--context <name>", "the kubeconfig's context (default: its current one)")
    .option(
      "--repair",
      "on a node that is down, add the NoExecute taint that it lacks, which evicts its pods, and clear dead replicas",
    )
    .option("--strict", "exit 1 unless every node is up, armed and back in service")
    .addOption(
      new Option("--wait <duration>", "wait up to this long for what --strict asks, also while the API is away")
        .argParser(durationOption)
        .implies({ strict: true })
        .conflicts("repair"),
    )
    .addHelpText(
      "after",
      examples(
        [`${NAME} nodes`, "with the kubeconfig that kubectl uses"],
        [`${NAME} nodes --context production -o json`],
        [`${NAME} nodes --wait 15m`, "after a power cut: exits 0 once all are back"],
        [`${NAME} nodes --repair --node-name node-3`, "that node only"],
      ),
    )
    .action(async (_, command: Command) => (await import("./nodes.ts")).nodes(command.optsWithGlobals()));
}

function addNotify(program: Command): void {
  program
    .command("notify")
    .description("try the targets that notices are sent to")
    .command("test")
    .description("send a test notice to each target in the configuration, and exit 1 if one fails")
    .addHelpText(
      "after",
      examples(
        [`sudo ${NAME} notify test`],
        [`${NAME} notify test --config new.yaml -o json`, "before you roll it out"],
      ),
    )
    .action(async (_, command: Command) => (await import("./notify-test.ts")).notifyTest(command.optsWithGlobals()));
}

function addConfig(program: Command): void {
  const config = program
    .command("config")
    .description("check or show the configuration; needs no root, node or cluster");
  config
    .command("check")
    .description("say whether the configuration is valid, and exit 2 if it is not")
    .addHelpText("after", examples([`${NAME} config check`], [`${NAME} config check --config new.yaml -o json`]))
    .action((_, command: Command) => configCheck(command.optsWithGlobals()));
  config
    .command("show")
    .description("print the configuration with its defaults, as a valid file")
    .addHelpText(
      "after",
      examples([`${NAME} config show`], [`${NAME} config show --config kubeadm.yaml > config.yaml`]),
    )
    .action((_, command: Command) => configShow(command.optsWithGlobals()));
}
