import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { isSupportedSpdxId } from "@cyclonedx/cyclonedx-library/SPDX";
import { Version } from "@cyclonedx/cyclonedx-library/Spec";
import { JsonStrictValidator } from "@cyclonedx/cyclonedx-library/Validation";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { leaveOutUnused } from "../../packaging/left-out.ts";
import { version } from "../../package.json";
import { toSettings } from "../../src/config/settings.ts";
import { toFileForm } from "../../src/config/show.ts";
import { run } from "../lab/shell.ts";
import { DOCS, NAME, NODE, packageDeb, unpackedDeb, useFolder } from "./built-deb.ts";
import { installTools, lacksTools } from "./debian-tools.ts";

const DATED = { SOURCE_DATE_EPOCH: "1700000000" };

/** By another way than the build's: a source map names the files that left code in the output. */
async function librariesWithCode(entryPoints) {
  const { outputFiles } = await build({
    entryPoints,
    outdir: ".",
    write: false,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    external: ["usocket", "x11"],
    plugins: [leaveOutUnused()],
    sourcemap: true,
    sourcesContent: false,
  });
  const sources = outputFiles.flatMap(({ path, text }) => (path.endsWith(".map") ? JSON.parse(text).sources : []));
  const locked = Object.entries(JSON.parse(readFileSync("package-lock.json", "utf8")).packages);
  const libraries = sources.flatMap((source) => {
    const [folder, entry] = locked.findLast(([folder]) => folder && source.startsWith(`${folder}/`)) ?? [];
    return folder ? [`${folder.split("node_modules/").at(-1)}@${entry.version}`] : [];
  });
  return [...new Set(libraries)];
}

describe.skipIf(lacksTools("dpkg-deb"))("the package", () => {
  const folder = useFolder();
  let deb, sbom;
  beforeAll(async () => {
    await installTools("dpkg-deb");
    deb = await unpackedDeb(folder, [], DATED);
    sbom = JSON.parse(deb.read(`${DOCS}/sbom.cdx.json`));
  });

  test("holds a program that its own Node runs", async () => {
    const [node, main] = deb.read(`usr/bin/${NAME}`).match(/\/usr\/\S+/g);
    expect(await run(join(deb.root, node), [join(deb.root, main), "--version"])).toBe(`${version}\n`);
  });

  test("has an empty folder for the configuration, and no conffile", () => {
    expect(readdirSync(join(deb.root, "etc"), { recursive: true })).toEqual([NAME]);
    expect(existsSync(join(deb.root, "DEBIAN/conffiles"))).toBe(false);
  });

  test("has an example configuration with every default", () => {
    expect(parse(deb.read(`${DOCS}/examples/config.yaml`))).toEqual(toFileForm(toSettings({})));
  });

  test("has the right checksum for every file", async () => {
    const checked = await run("md5sum", ["--check", "--strict", "DEBIAN/md5sums"], { cwd: deb.root });
    const files = await run("find", ["usr", "etc", "-type", "f", "-printf", "%p: OK\n"], { cwd: deb.root });
    expect(checked.split("\n").sort()).toEqual(files.split("\n").sort());
  });

  test("has a changelog of one entry, for this version and the build date", () => {
    const changelog = gunzipSync(readFileSync(join(deb.root, DOCS, "changelog.gz"))).toString();
    expect(changelog.match(/^\S+ \S+/gm)).toEqual([`${NAME} (${version})`]);
    expect(changelog).toMatch(/> {2}Tue, 14 Nov 2023 22:13:20 \+0000\n$/);
  });

  test.each([
    [`usr/share/bash-completion/completions/${NAME}`, `complete -F`],
    [`usr/share/zsh/vendor-completions/_${NAME}`, `#compdef ${NAME}`],
    [`usr/share/fish/vendor_completions.d/${NAME}.fish`, `complete -c ${NAME}`],
  ])("has the completion %s", (path, text) => {
    expect(deb.read(path)).toContain(text);
  });

  test("is the same, byte for byte, when built later in another time zone and under another umask", async () => {
    const umask = process.umask(0o077);
    const again = packageDeb(join(folder, "again"), [], { ...DATED, TZ: "Asia/Tokyo" });
    process.umask(umask);
    expect(await run("cmp", [deb.file, (await again).stdout.trim()])).toBe("");
  });

  test("has an SBOM that the CycloneDX schema accepts", async () => {
    const validate = (document) => new JsonStrictValidator(Version.v1dot6).validate(JSON.stringify(document));
    expect([sbom.specVersion, await validate(sbom)]).toEqual([Version.v1dot6, null]);
    expect(await validate({ ...sbom, components: [{ name: "no type" }] })).not.toBeNull();
  });

  test("lists exactly the bundled libraries and Node", async () => {
    const app = join(deb.root, NODE, "../app");
    const entryPoints = readdirSync(app)
      .map((file) => `src/cli/${file.replace(/mjs$/, "ts")}`)
      .filter((source) => existsSync(source));
    const code = readdirSync(app).map((file) => readFileSync(join(app, file), "utf8"));
    const jsep = /get version\(\)\{return"([\d.]+)"\}static toString\(\)\{return"JavaScript Expression/.exec(
      code.join(),
    );
    expect(sbom.components.map(({ name, version }) => `${name}@${version}`).sort()).toEqual(
      [
        ...(await librariesWithCode(entryPoints)),
        ...(jsep ? [`jsep@${jsep[1]}`] : []),
        `node@${process.versions.node}`,
      ].sort(),
    );
    expect(sbom.components.map(({ purl }) => purl)).toContainEqual(
      expect.stringMatching(/^pkg:npm\/%40grpc\/grpc-js@/),
    );
  });

  test("gives each component an SPDX licence and a section of licence text", () => {
    const texts = deb.read(`${DOCS}/third-party-licences`);
    for (const { name, version, licenses } of sbom.components) {
      const expression = licenses?.[0].expression ?? "none";
      const ids = expression.replace(/[()]/g, "").split(/ (?:OR|AND) /);
      expect([name, ids.filter((id) => !isSupportedSpdxId(id))]).toEqual([name, []]);
      expect(texts).toContain(`== ${name} ${version} (${expression})\n\n`);
    }
    expect(texts).toContain(readFileSync("node_modules/commander/LICENSE", "utf8").trim());
    expect(texts.split("\n== node ")[1]).toMatch(/Copyright Node\.js contributors[^]*OpenSSL/);
  });
});
