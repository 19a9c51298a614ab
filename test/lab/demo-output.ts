export const step = (text) => console.log(`==> ${text}`);

/** Leaves out the last two columns of `-o wide`, which say nothing here. */
export function showTable(command, table) {
  const end = table.indexOf("NOMINATED NODE");
  const lines = table.split("\n").map((line) => (end < 0 ? line : line.slice(0, end)).trimEnd());
  console.log(`\n$ kubectl ${command}\n${lines.join("\n")}`);
}

export async function showKubectl(controlPlane, ...args) {
  showTable(args.join(" "), await controlPlane.kubectl(args));
}
