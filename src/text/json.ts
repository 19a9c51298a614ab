/** In ASCII: JSON lets some characters through that a terminal obeys, and PowerShell recodes what it redirects. */
export function jsonLines(value: object): string[] {
  return JSON.stringify(value, undefined, 2)
    .replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .split("\n");
}
