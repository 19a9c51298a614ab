import { readdir, readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parse } from "yaml";
import { fieldsOf, textOf } from "../kube/loose.ts";
import { type BuiltIn, lastSetting, readBuiltIn } from "./kubelet-built-in.ts";
import type { Systemd } from "./systemd.ts";
import { expandArguments, flagValue, parseEnvironmentFile } from "./unit-command.ts";

/** How the kubelet is set up to run. Undefined where it leaves a setting at its default. */
export interface KubeletSetup {
  readonly kubeconfig: string | undefined;
  readonly rootDir: string | undefined;
  readonly runtimeEndpoint: string | undefined;
  readonly hostnameOverride: string | undefined;
  /** Its --config and the drop-ins of its --config-dir. */
  readonly configFiles: readonly string[];
  readonly builtIn: BuiltIn;
}

type Units = Pick<Systemd, "property">;

/** How the kubelet will run at its next start. */
export async function readKubeletSetup(systemd: Units, unit: string): Promise<KubeletSetup> {
  return setupFrom(await commandLineOf(systemd, unit));
}

export async function setupFrom(argv: readonly string[]): Promise<KubeletSetup> {
  const pathFlag = (flag: string): string | undefined => {
    const path = flagValue(argv, flag);
    return path && resolve("/", path);
  };
  const files = await configFiles(pathFlag("config"), pathFlag("config-dir"));
  const layers = await Promise.all(files.map(async (file) => ({ file, values: fieldsOf(await readConfig(file)) })));
  return {
    kubeconfig: pathFlag("kubeconfig"),
    rootDir: pathFlag("root-dir"),
    // The kubelet fills in its defaults after the merge, so an empty value in a drop-in brings the default back.
    runtimeEndpoint:
      flagValue(argv, "container-runtime-endpoint") ?? textOf(lastSetting(layers, "containerRuntimeEndpoint")?.value),
    hostnameOverride: flagValue(argv, "hostname-override"),
    configFiles: files,
    builtIn: readBuiltIn(layers, argv),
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
  // It walks the tree, so what is in the folder "a" comes before "a.conf".
  const walkOrder = (name: string): string => name.replaceAll("/", "\0");
  const dropIns = names.filter((name) => name.endsWith(".conf")).sort((a, b) => (walkOrder(a) < walkOrder(b) ? -1 : 1));
  return [...(file === undefined ? [] : [file]), ...dropIns.map((name) => join(dir ?? "", name))];
}

async function readConfig(file: string): Promise<unknown> {
  return parse(await readOrEmpty(file), { logLevel: "silent", uniqueKeys: false });
}

/** Before the node has joined, the unit names files that are not there yet. */
function readOrEmpty(file: string): Promise<string> {
  return readFile(file, "utf8").catch(() => "");
}
