/** Finds and merges kubeconfig files by kubectl's rules. The library's own way falls back to a local port. */
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { parse } from "yaml";
import { type Fields, fieldsOf, isFields, objectsOf, textOf } from "../base/untrusted.ts";
import { ConfigError } from "../config/errors.ts";
import { decodeText } from "../config/text.ts";
import { printable } from "../text/printable.ts";
import { someOf } from "../text/words.ts";

const PATH_KEYS = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

export interface KubeconfigChoice {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** One context, in the kubeconfig's own keys and with every path absolute. */
export interface KubectlContext {
  readonly name: string;
  readonly server: string;
  readonly cluster: Fields;
  readonly user: Fields;
}

interface KubeconfigFile {
  readonly path: string;
  readonly content: Fields;
}

/** The first file that has a name, or a current context, decides it. Throws a ConfigError that quotes only names. */
export function findContext(choice: KubeconfigChoice, env: NodeJS.ProcessEnv): KubectlContext {
  const files = readFiles(choice.kubeconfig, env);
  const fail = (problem: string): ConfigError =>
    new ConfigError(printable(`${files.map(({ path }) => path).join(", ")}: ${problem}`));
  const names = new Set(
    files.flatMap(({ content }) => objectsOf(content["contexts"]).flatMap(({ name }) => textOf(name) ?? [])),
  );
  if (names.size === 0) throw fail("there is no context; name a kubeconfig that kubectl works with in --kubeconfig");

  const name = choice.context || files.map(({ content }) => textOf(content["current-context"])).find(Boolean);
  const context = entryOf(files, "context", name);
  if (name === undefined || !context) {
    const problem = name === undefined ? "no context is current" : `there is no context ${name}`;
    throw fail(`${problem}; give --context one of: ${someOf([...names], 10)}`);
  }
  const cluster = entryOf(files, "cluster", context["cluster"]) ?? {};
  const address = textOf(cluster["server"]) ?? "";
  const server = address.includes("://") ? address : `https://${address}`;
  if (!URL.canParse(server) || !/^https?:/.test(server)) {
    throw fail(`context ${name} names no cluster with a valid server; fix it with kubectl config set-cluster`);
  }
  const user = textOf(context["user"]) === undefined ? {} : entryOf(files, "user", context["user"]);
  if (!user) throw fail(`context ${name} names a user that is not there; add it with kubectl config set-credentials`);
  return { name, server, cluster, user };
}

/** A file that the flag names must exist. One in the list need not. */
function readFiles(named: string | undefined, env: NodeJS.ProcessEnv): KubeconfigFile[] {
  const listed = (env["KUBECONFIG"] ?? "").split(delimiter).filter(Boolean);
  const paths = named ? [named] : listed.length > 0 ? listed : [join(env["HOME"] || homedir(), ".kube", "config")];
  const files = [...new Set(paths)].flatMap((path) => readFile(path) ?? []);
  if (files.length > 0) return files;
  throw new ConfigError(`there is no kubeconfig at ${paths.join(" or ")}; name one with --kubeconfig or KUBECONFIG`);
}

function readFile(path: string): KubeconfigFile | undefined {
  let content: unknown;
  try {
    content = parse(decodeText(readFileSync(path)), { logLevel: "error", uniqueKeys: false, merge: true }) ?? {};
  } catch (error) {
    const { code, syscall, linePos } = error as NodeJS.ErrnoException & { linePos?: [{ line: number }] };
    if (code === "ENOENT") return undefined;
    // The parser's message quotes the file, keys and tokens included.
    throw new ConfigError(
      syscall
        ? `${path}: it cannot be read (${code}); name a kubeconfig that this user may read`
        : `${path}${linePos ? `:${linePos[0].line}` : ""}: this is not valid YAML; fix it, or name another kubeconfig`,
    );
  }
  if (!isFields(content)) throw new ConfigError(`${path}: this is not a kubeconfig; check that the path is right`);
  return { path, content };
}

function entryOf(files: readonly KubeconfigFile[], kind: string, name: unknown): Fields | undefined {
  for (const { path, content } of name === undefined ? [] : files) {
    const entry = objectsOf(content[`${kind}s`]).find((candidate) => candidate["name"] === name);
    if (entry) return withAbsolutePaths(fieldsOf(entry, kind), dirname(path));
  }
  return undefined;
}

function withAbsolutePaths(entry: Fields, folder: string): Fields {
  const resolved = { ...entry };
  for (const key of PATH_KEYS) {
    const path = textOf(entry[key]);
    if (path !== undefined) resolved[key] = resolve(folder, path);
  }
  // A bare command is looked up on PATH.
  const command = textOf(fieldsOf(entry, "exec")["command"]) ?? "";
  if (/[\\/]/.test(command)) resolved["exec"] = { ...fieldsOf(entry, "exec"), command: resolve(folder, command) };
  return resolved;
}
