import { readdir, readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parse } from "yaml";
import { parseDurationMs } from "../config/duration.ts";
import { fieldsOf, listOf, textOf } from "../kube/loose.ts";
import type { Systemd } from "./systemd.ts";
import { expandArguments, flagValue, parseEnvironmentFile } from "./unit-command.ts";

/** How the kubelet is set up to run. Undefined where it leaves a setting at its default. */
export interface KubeletSetup {
  readonly kubeconfig: string | undefined;
  readonly rootDir: string | undefined;
  readonly runtimeEndpoint: string | undefined;
  readonly hostnameOverride: string | undefined;
  /** Its own graceful shutdown is configured. */
  readonly builtInShutdown: boolean;
}

type Units = Pick<Systemd, "property">;

export async function readKubeletSetup(systemd: Units, unit: string): Promise<KubeletSetup> {
  const argv = await commandLineOf(systemd, unit);
  const pathFlag = (flag: string): string | undefined => {
    const path = flagValue(argv, flag);
    return path && resolve("/", path);
  };
  const configs = await Promise.all((await configFiles(pathFlag("config"), pathFlag("config-dir"))).map(readConfig));
  const setting = (key: string): unknown =>
    configs.map((config) => fieldsOf(config)[key]).findLast((value) => value !== undefined);
  return {
    kubeconfig: pathFlag("kubeconfig"),
    rootDir: pathFlag("root-dir"),
    runtimeEndpoint: flagValue(argv, "container-runtime-endpoint") ?? textOf(setting("containerRuntimeEndpoint")),
    hostnameOverride: flagValue(argv, "hostname-override"),
    builtInShutdown:
      Boolean(parseDurationMs(textOf(setting("shutdownGracePeriod")) ?? "0s")) ||
      listOf(setting("shutdownGracePeriodByPodPriority")).length > 0,
  };
}

async function commandLineOf(systemd: Units, unit: string): Promise<string[]> {
  const [commands, assignments, files] = (await Promise.all(
    ["ExecStart", "Environment", "EnvironmentFiles"].map((name) => systemd.property(unit, name, "Service")),
  )) as [[string, string[]][], string[], [string, boolean][]];

  const environment = new Map(
    assignments.map((pair) => [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)]),
  );
  for (const [file] of files) {
    for (const [name, value] of parseEnvironmentFile(await readOrEmpty(file))) environment.set(name, value);
  }
  return expandArguments(commands[0]?.[1] ?? [], environment);
}

/** In the order in which the kubelet lays them over each other. */
async function configFiles(file: string | undefined, dir: string | undefined): Promise<string[]> {
  const names = dir === undefined ? [] : await readdir(dir, { recursive: true }).catch(() => []);
  const dropIns = names.filter((name) => name.endsWith(".conf")).sort();
  return [...(file === undefined ? [] : [file]), ...dropIns.map((name) => join(dir ?? "", name))];
}

async function readConfig(file: string): Promise<unknown> {
  return parse(await readOrEmpty(file), { logLevel: "silent", uniqueKeys: false });
}

/** Before the node has joined, the unit names files that are not there yet. */
function readOrEmpty(file: string): Promise<string> {
  return readFile(file, "utf8").catch(() => "");
}
