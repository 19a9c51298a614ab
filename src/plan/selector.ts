import { keyProblem, valueProblem } from "./labels.ts";

const MAX_LENGTH = 4096;

export const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"] as const;

export interface Requirement {
  readonly key: string;
  readonly operator: (typeof OPERATORS)[number];
  readonly values: readonly string[];
}

/** All requirements must hold, so the empty selector matches every pod. */
export type Selector = readonly Requirement[];

export function matches(selector: Selector, labels: Readonly<Record<string, string>>): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === "Exists" || operator === "DoesNotExist") return (value !== undefined) === (operator === "Exists");
    return (value !== undefined && values.includes(value)) === (operator === "In");
  });
}

/** Throws a SyntaxError if Kubernetes would refuse the key or a value. */
export function requirement(key: string, operator: Requirement["operator"], values: readonly string[]): Requirement {
  const problem = keyProblem(key) ?? values.map(valueProblem).find(Boolean);
  if (problem) throw new SyntaxError(problem);
  const takesValues = operator === "In" || operator === "NotIn";
  if (takesValues !== values.length > 0) {
    throw new SyntaxError(`${operator} takes ${takesValues ? "at least one value" : "no values"}`);
  }
  return { key, operator, values };
}

/** Reads the form that `kubectl get -l` takes. Throws a SyntaxError that says what to write. */
export function parseSelector(text: string): Selector {
  if (text.trim() === "") return [];
  if (text.length > MAX_LENGTH) throw new SyntaxError(`it is longer than ${MAX_LENGTH} characters`);
  // A comma inside parentheses belongs to a set.
  const terms = text.replace(/\s+/g, " ").split(/,(?![^()]*\))/);
  return terms.map((term) => parseTerm(term.trim()));
}

function parseTerm(term: string): Requirement {
  const [, key, sign, value, word, set] =
    /^([^ =!()]+) ?(?:(==|!=|=) ?([^ =!()]*)|(?<= )(in|notin) ?\(([^()]*)\))$/.exec(term) ?? [];
  if (key !== undefined) {
    const values = (value ?? set ?? "").split(",").map((item) => item.trim());
    return requirement(key, sign === "!=" || word === "notin" ? "NotIn" : "In", values);
  }
  const [, negation, bareKey] = /^(! ?)?([^ =!()]+)$/.exec(term) ?? [];
  if (bareKey !== undefined) return requirement(bareKey, negation ? "DoesNotExist" : "Exists", []);
  throw new SyntaxError("write terms such as app=db, app!=db, app in (a,b), app or !app, with commas between them");
}

export function formatSelector(selector: Selector): string {
  return selector
    .map(({ key, operator, values }) => {
      if (operator === "Exists") return key;
      if (operator === "DoesNotExist") return `!${key}`;
      if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values.join()}`;
      return `${key} ${operator.toLowerCase()} (${values.join()})`;
    })
    .join();
}
