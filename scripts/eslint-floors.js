// The lint rule that keeps the imports in src/ going down. docs/contributing.md says what each floor is for.
import { dirname, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));

/** From the bottom up. A folder may import from any lower floor. */
export const FLOORS = [
  ["plan", "text", "base"],
  ["config"],
  ["model"],
  ["agent", "shutdown", "host", "kube", "runtime", "volumes", "state", "notify", "report"],
  ["doctor", "drill", "preview", "fleet"],
  ["daemon"],
  ["cli"],
];

/** The only imports within a floor. None may make a cycle, or join agent/ or shutdown/ to an outside system. */
const BESIDE = { agent: ["shutdown"], host: ["kube"], volumes: ["host", "runtime"] };

const folderOf = (path) => relative(SOURCE, path).split(sep)[0];
const floorOf = (folder) => FLOORS.findIndex((folders) => folders.includes(folder));

function mayImport(from, to) {
  return from === to || floorOf(to) < floorOf(from) || BESIDE[from]?.includes(to);
}

export const floorsRule = {
  meta: {
    type: "problem",
    messages: {
      noFloor: "src/{{from}} is on no floor. Move the file, or add its folder to scripts/eslint-floors.js.",
      wrongWay: "{{from}}/ may not import from {{to}}/. Move what they share down, or go through model/ports.ts.",
    },
  },
  create(context) {
    const from = folderOf(context.filename);
    if (floorOf(from) < 0) return { Program: (node) => context.report({ node, messageId: "noFloor", data: { from } }) };
    const check = ({ source }) => {
      if (!source?.value?.startsWith(".")) return;
      const path = resolve(dirname(context.filename), source.value);
      const to = folderOf(path);
      const isAllowed = to === ".." ? path === resolve(SOURCE, "../package.json") : mayImport(from, to);
      if (!isAllowed) context.report({ node: source, messageId: "wrongWay", data: { from, to } });
    };
    return { "ImportDeclaration, ImportExpression, TSImportType, ExportAllDeclaration, ExportNamedDeclaration": check };
  },
};
