/** Not readline, which also breaks at Unicode line separators, and leaves the stream open when its reader throws. */
export async function* linesOf(stream: NodeJS.ReadableStream): AsyncGenerator<string> {
  let partial = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = (partial + (chunk as string)).split("\n");
    partial = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim() !== "");
  }
  if (partial.trim() !== "") yield partial;
}
