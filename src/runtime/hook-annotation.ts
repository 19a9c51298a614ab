import { fieldsOf, listOf, numberOf, objectsOf, textOf } from "../kube/loose.ts";
import type { Hook } from "../shutdown/ports.ts";

const HOOK = "io.kubernetes.container.preStopHandler";
const PORTS = "io.kubernetes.container.ports";

/**
 * The preStop hook that the kubelet noted on a container. Read from here it needs no API, and its command and
 * headers, which can hold secrets, never go into the agent's state.
 */
export function preStopOf(annotations: Readonly<Record<string, string>>): Hook | undefined {
  const written = annotations[HOOK];
  if (written === undefined) return undefined;
  try {
    const { exec, sleep, httpGet } = fieldsOf(JSON.parse(written));
    if (exec) return { kind: "exec", command: listOf(fieldsOf(exec)["command"]).map(String) };
    if (httpGet) return httpHook(fieldsOf(httpGet), JSON.parse(annotations[PORTS] ?? "[]"));
    if (sleep) return { kind: "sleep", ms: (numberOf(fieldsOf(sleep)["seconds"]) ?? 0) * 1000 };
    return { kind: "invalid", problem: "the hook is none of exec, httpGet and sleep" };
  } catch {
    return { kind: "invalid", problem: "the runtime's record of the hook is not JSON" };
  }
}

function httpHook(httpGet: Record<string, unknown>, ports: unknown): Hook {
  const named = objectsOf(ports).find(({ name }) => name === httpGet["port"]);
  const port = Number(named?.["containerPort"] ?? httpGet["port"]);
  if (!Number.isInteger(port) || port < 1 || port > 65535) {
    return { kind: "invalid", problem: `the container has no port ${String(httpGet["port"])}` };
  }
  return {
    kind: "http",
    secure: textOf(httpGet["scheme"])?.toUpperCase() === "HTTPS",
    host: textOf(httpGet["host"]),
    port,
    path: textOf(httpGet["path"]) ?? "/",
    headers: objectsOf(httpGet["httpHeaders"]).map(({ name, value }) => [textOf(name) ?? "", textOf(value) ?? ""]),
  };
}
