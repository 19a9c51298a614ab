import { type Fields, fieldsOf, listOf, numberOf, objectsOf, textOf } from "../base/untrusted.ts";
import type { Traits } from "../plan/traits.ts";

export function readTraits(spec: Fields): Traits {
  const containers = [...objectsOf(spec["initContainers"]), ...objectsOf(spec["containers"])];
  const contexts = containers.map((container) => fieldsOf(container, "securityContext"));
  return {
    ports: containers
      .flatMap((container) => objectsOf(container["ports"]))
      .flatMap(({ containerPort }) => numberOf(containerPort) ?? []),
    privileged: contexts.some(({ privileged }) => privileged === true),
    capabilities: contexts
      .flatMap((context) => listOf(fieldsOf(context, "capabilities")["add"]))
      .flatMap((name) => textOf(name)?.toUpperCase().replace(/^CAP_/, "") ?? []),
  };
}
