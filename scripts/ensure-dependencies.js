// Installs the locked dependencies unless they are there, so that every npm script works in a fresh clone.
// Plain JavaScript, because nothing that could run TypeScript is installed yet.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const root = new URL("..", import.meta.url);
const readJson = (path) => JSON.parse(readFileSync(new URL(path, root), "utf8"));

function isInstalled([name, version]) {
  const manifest = `node_modules/${name}/package.json`;
  return existsSync(new URL(manifest, root)) && (version.startsWith("file:") || readJson(manifest).version === version);
}

if (!Object.entries(readJson("package.json").devDependencies).every(isInstalled)) {
  console.error("Installing dependencies");
  // An outer `npm install --global` or `npm pack --dry-run` passes its mode down through the environment.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_config_(global|location|prefix|dry_run)$/i.test(name)),
  );
  const { status } = spawnSync("npm", ["ci", "--ignore-scripts", "--include=dev"], {
    cwd: fileURLToPath(root),
    env,
    stdio: ["ignore", process.stderr, process.stderr],
    shell: process.platform === "win32",
  });
  process.exitCode = status ?? 1;
}
