const NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";

function isName(text: string): boolean {
  return text.length <= 63 && NAME.test(text);
}

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((label) => DNS_LABEL.test(label));
}

/** Why Kubernetes would refuse this as the key of a label or taint, if it would. */
export function keyProblem(key: string): string | undefined {
  const slash = key.indexOf("/");
  if (slash >= 0 && !isDnsSubdomain(key.slice(0, slash))) {
    return "the key's prefix, before the '/', must be a lowercase DNS name such as example.com";
  }
  return isName(key.slice(slash + 1)) ? undefined : `the key's name must be ${NAME_RULE}`;
}

/** Why Kubernetes would refuse this as the value of a label or taint, if it would. */
export function valueProblem(value: string): string | undefined {
  return value === "" || isName(value) ? undefined : `the value must be empty or ${NAME_RULE}`;
}
