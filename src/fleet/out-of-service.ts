/** Kubernetes' way to free the pods and volumes of a node that is gone. Only a person can know that it is, so this only prints. */
import { quote } from "shlex";
import { printable } from "../text/printable.ts";

export const OUT_OF_SERVICE_KEY = "node.kubernetes.io/out-of-service";

export interface OutOfService {
  readonly isTainted: boolean;
  /** For a shell. */
  readonly taintCommand: string;
  readonly untaintCommand: string;
}

export const DANGER =
  "Do that only when the machine is certainly off, and cannot start by itself. The cluster then deletes its pods by " +
  "force and detaches their volumes at once. If the machine still runs, two copies of a pod write to one disk, which " +
  "can destroy the data.";

/** `context` is named, so that the command reaches the cluster that was listed. */
export function outOfServiceCommands(node: string, isTainted: boolean, context: string | undefined): OutOfService {
  const word = (text: string): string => quote(printable(text));
  const taint = ["kubectl", ...(context ? [word(`--context=${context}`)] : []), "taint nodes", word(node)].join(" ");
  return {
    isTainted,
    taintCommand: `${taint} ${OUT_OF_SERVICE_KEY}=nodeshutdown:NoExecute`,
    untaintCommand: `${taint} ${OUT_OF_SERVICE_KEY}-`,
  };
}
