export function functionName(...words: readonly string[]): string {
  return `_${words.join("_").replace(/\W/g, "_")}`;
}
