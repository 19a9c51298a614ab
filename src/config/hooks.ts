import { type Hook, HOOK_MOMENTS } from "../plan/hooks.ts";
import { isDnsLabel } from "../plan/labels.ts";
import { TEMPLATE, TEMPLATE_PROBLEM, UNQUOTED_TEMPLATE } from "./documents.ts";
import { KeyError } from "./errors.ts";
import { choice, firstRepeat, list, positiveDurationMs, record, text, verbatim } from "./fields.ts";

const DEFAULT_TIMEOUT_MS = 10_000;

const COMMAND_FORM =
  "write the program and its arguments as a list, such as [ceph, osd, set, noout], " +
  'or for a line of shell [sh, -c, "..."]';

/** Its words are never quoted in an error, since one may be a password. What looks like a template may be shell. */
const command = verbatim((value): string[] => {
  if (value === UNQUOTED_TEMPLATE) throw new SyntaxError(TEMPLATE_PROBLEM);
  if (value === undefined) throw new SyntaxError(`is missing; ${COMMAND_FORM}`);
  if (!Array.isArray(value)) throw new SyntaxError(`is not a list; ${COMMAND_FORM}`);
  const [program, ...args] = value.map(toWord);
  if (!program) throw new SyntaxError(`names no program; ${COMMAND_FORM}`);
  if (TEMPLATE.test(program)) throw new KeyError([0], TEMPLATE_PROBLEM);
  if (/\s/.test(program)) throw new KeyError([0], `the program's name has a space in it; ${COMMAND_FORM}`);
  if (!/^(\/.|[^-/~][^/]*$)/.test(program)) {
    throw new KeyError([0], "write the program's absolute path, or its bare name if it is in a standard folder");
  }
  return [program, ...args];
});

function toWord(value: unknown, index: number): string {
  if (value === UNQUOTED_TEMPLATE) throw new KeyError([index], TEMPLATE_PROBLEM);
  if (typeof value !== "string" && typeof value !== "number" && typeof value !== "boolean") {
    const reading = value === null ? "no value" : "a list or a map";
    throw new KeyError([index], `YAML reads this entry as ${reading}; put it in quotes`);
  }
  const word = String(value);
  if (word.includes("\0")) throw new KeyError([index], "a program cannot be given a NUL character; remove it");
  return word;
}

const hook = record({
  name: text("a name of at most 63 lowercase letters, digits and '-', such as ceph-noout", isDnsLabel),
  when: choice(HOOK_MOMENTS),
  command,
  timeout: positiveDurationMs.optional(),
}).transform(({ timeout = DEFAULT_TIMEOUT_MS, ...rest }): Hook => ({ ...rest, timeoutMs: timeout }));

export const hooks = list(
  hook,
  firstRepeat(({ name }) => name, "an earlier hook has the same name; give each its own"),
);
