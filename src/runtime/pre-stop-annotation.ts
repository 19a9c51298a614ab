import { fieldsOf, listOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import type { PreStop } from "../model/ports.ts";

const PRE_STOP = "io.kubernetes.container.preStopHandler";
const PORTS = "io.kubernetes.container.ports";

/**
 * The preStop hook that the kubelet noted on a container. Read from here it needs no API, and its command and
 * headers, which can hold secrets, never go into the agent's state.
 */
export function preStopOf(annotations: Readonly<Record<string, string>>): PreStop | undefined {
  const written = annotations[PRE_STOP];
  if (written === undefined) return undefined;
  try {
    const { exec, sleep, httpGet } = fieldsOf(JSON.parse(written));
    if (exec) return { kind: "exec", command: listOf(fieldsOf(exec)["command"]).map(String) };
    if (httpGet) return httpPreStop(fieldsOf(httpGet), JSON.parse(annotations[PORTS] ?? "[]"));
    if (sleep) return { kind: "sleep", ms: (numberOf(fieldsOf(sleep)["seconds"]) ?? 0) * 1000 };
    return { kind: "invalid", problem: "the hook is none of exec, httpGet and sleep" };
  } catch {
    return { kind: "invalid", problem: "the runtime's record of the hook is not JSON" };
  }
}

function httpPreStop(httpGet: Record<string, unknown>, ports: unknown): PreStop {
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
