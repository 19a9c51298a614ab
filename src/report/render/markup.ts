import { printable } from "../../text/printable.ts";

const ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&#39;",
};

/** HTML that is safe as it stands. */
export interface Markup {
  readonly source: string;
}

type Part = string | number | false | undefined | Markup | readonly Markup[];

/** A template tag. Strings are escaped, so that text stays text in an element and in a quoted attribute. */
export function markup(literals: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return { source: literals.map((literal, index) => literal + sourceOf(parts[index])).join("") };
}

function sourceOf(part: Part): string {
  if (part === undefined || part === false) return "";
  if (typeof part === "object") return "source" in part ? part.source : part.map(sourceOf).join("");
  return printable(String(part)).replace(/[&<>"']/g, (character) => ENTITIES[character] ?? "");
}
