#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { ConfigError } from "../config/errors.ts";
import { describeError } from "../shutdown/errors.ts";
import { configCheck } from "./config-check.ts";
import { configShow } from "./config-show.ts";
import { addCommonOptions, type CommonOptions } from "./options.ts";
import { VERSION } from "./version.ts";

const NAME = "kubelet-shutdown-agent";

function examples(...lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

const program = new Command(NAME)
  .description("Stops a Kubernetes node's pods in a safe order when its host shuts down.")
  .version(VERSION)
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError("(add --help for usage)")
  .exitOverride();
addCommonOptions(program);
const options = (): CommonOptions => program.opts<CommonOptions>();

program
  .command("run")
  .description("hold the shutdown lock; at shutdown, stop the kubelet and then the pods (needs root)")
  .addHelpText("after", examples(`systemctl status ${NAME}    # the package runs it as a unit`))
  // Loaded on demand, so that the other commands need none of the client libraries.
  .action(async () => (await import("./run.ts")).run(options()));

program
  .command("restore")
  .description("return the node to service: start the kubelet, and remove the agent's cordon and marks (needs root)")
  .addHelpText(
    "after",
    examples(`sudo ${NAME} restore    # with or without a running agent`, `sudo ${NAME} restore -o json`),
  )
  .action(async () => (await import("./restore.ts")).restore(options()));

const config = program.command("config").description("check or show the configuration; needs no root, node or cluster");
config
  .command("check")
  .description("say whether the configuration is valid, and exit 2 if it is not")
  .addHelpText("after", examples(`${NAME} config check`, `${NAME} config check --config new.yaml -o json`))
  .action(() => configCheck(options()));
config
  .command("show")
  .description("print the configuration with its defaults, as a valid file")
  .addHelpText("after", examples(`${NAME} config show`, `${NAME} config show --config kubeadm.yaml > config.yaml`))
  .action(() => configShow(options()));

try {
  await program.parseAsync();
} catch (error) {
  const exitStatus = error instanceof CommanderError ? error.exitCode && 2 : error instanceof ConfigError ? 2 : 1;
  if (!(error instanceof CommanderError)) {
    process.stderr.write(`${NAME}: ${error instanceof ConfigError ? error.message : describeError(error)}\n`);
  }
  // Connections that a command has opened would keep the process alive.
  process.stdout.write("", () => process.exit(exitStatus));
}
