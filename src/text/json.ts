/** JSON lets some characters through that a terminal obeys, and PowerShell recodes what it redirects. */
export function ascii(json: string): string {
  return json.replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function jsonLines(value: object): string[] {
  return ascii(JSON.stringify(value, undefined, 2)).split("\n");
}
