// For `npm install --global GIT_URL`, npm prepares a temporary clone with a second npm that inherits --global. That one
// turns the package's target folder into a link to the clone, which is then deleted, and the install ends up empty.
// This runs after it, before the files are unpacked, and puts a real folder back.
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

const { npm_config_global_prefix: prefix, npm_package_name: name, _PACOTE_NO_PREPARE_: inSecondNpm } = process.env;
const clone = realpathSync(".");

if (prefix && !inSecondNpm && basename(clone).startsWith("git-clone")) {
  const target = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules", name);
  if (existsSync(target) && lstatSync(target).isSymbolicLink() && realpathSync(target) === clone) {
    unlinkSync(target);
    mkdirSync(target);
  }
}
