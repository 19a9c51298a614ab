import { stringify } from "yaml";
import { ascii } from "./json.ts";

/** What `jsonLines` gives, as YAML that a reader of version 1.1, such as kubectl or Ansible, takes the same way. */
export function yamlLines(value: object): string[] {
  const options = { lineWidth: 0, defaultStringType: "QUOTE_DOUBLE", doubleQuotedAsJSON: true } as const;
  const yaml = stringify(JSON.parse(JSON.stringify(value)), { ...options, defaultKeyType: "PLAIN" });
  return ascii(yaml).trimEnd().split("\n");
}
