/** Runs no hook, and quotes none of its arguments. Never fails, since a shutdown goes on without a hook. */
import { quote } from "shlex";
import { HOOK_PATH } from "../../plan/hooks.ts";
import { counted } from "../../text/words.ts";
import { pass, skip, toPaste, warn } from "../check.ts";
import type { Check } from "../evidence.ts";
import { applyChange } from "../remedies.ts";

/** Takes the places where a program may be, and prints one line: a word, and the file that it is about. */
const JUDGE = `
judge() {
  verdict=missing
  for file; do
    [ -f "$file" ] || continue
    [ -x "$file" ] || { verdict="not-executable $file"; continue; }
    interpreter=$(head -c 256 "$file" | LC_ALL=C sed -n '1s/^#![ \t]*\\([^ \t]*\\).*/\\1/p')
    verdict="runs $file"
    if [ -n "$interpreter" ]; then
      [ -x "$interpreter" ] || verdict="no-interpreter $file"
      if head -n 1 "$file" | grep -q '\r$'; then verdict="windows $file"; fi
    fi
    break
  done
  printf '%s\\n' "$verdict"
}`;

interface Flaw {
  /** Completes "The hook cannot run: ...". */
  readonly what: string;
  readonly fix: string;
}

export const checkHooks: Check = async ({ probes: { settings, shell } }) => {
  const hooks = settings.hooks.map(({ name, command: [program = ""] }) => ({ name, program }));
  if (hooks.length === 0) return skip("No hook is configured.");

  const calls = hooks.map(({ program }) => `judge ${placesOf(program).map(quote).join(" ")}`);
  const answers = (await shell("look for the hooks' programs", [JUDGE, ...calls].join("\n"))).split("\n");
  const flaws = hooks.flatMap(({ name, program }, at) => {
    const flaw = flawOf(program, answers[at] ?? "");
    return flaw ? [{ name, ...flaw }] : [];
  });
  if (flaws.length === 0) return pass(`The host has the program of each hook (${counted(hooks.length, "hook")}).`);
  return warn(
    `${flaws.map(({ name, what }) => `Hook ${name} cannot run: ${what}.`).join(" ")} A shutdown would go on without it.`,
    ...new Set(flaws.map(({ fix }) => fix)),
  );
};

function placesOf(program: string): string[] {
  return program.includes("/") ? [program] : HOOK_PATH.split(":").map((folder) => `${folder}/${program}`);
}

function flawOf(program: string, answer: string): Flaw | undefined {
  const [verdict = "", file = program] = answer.split(" ");
  switch (verdict) {
    case "runs":
      return undefined;
    case "not-executable":
      return { what: `${file} is not executable`, fix: `On the host, run:\n${toPaste(`chmod +x ${quote(file)}`)}` };
    case "windows":
      return {
        what: `${file} has Windows line ends`,
        fix: `On the host, run:\n${toPaste(`sed -i 's/\\r$//' ${quote(file)}`)}`,
      };
    case "no-interpreter":
      return {
        what: `the host lacks the interpreter that the first line of ${file} names`,
        fix: `Install that interpreter on the host, or correct the first line of ${file}.`,
      };
    default:
      return {
        what: `the host has no ${program}${program.includes("/") ? "" : ` in ${HOOK_PATH}`}`,
        fix: `Install the missing program on the host, or give its full path in the hook's command.\n${applyChange()}`,
      };
  }
}
