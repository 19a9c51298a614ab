import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";

const CLIENT_LIBRARIES = ["@kubernetes/*", "@grpc/*", "dbus-next"];
const forbidImports = (group, message) => ({ "no-restricted-imports": ["error", { patterns: [{ group, message }] }] });

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: "error",
      "preserve-caught-error": "error",
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
    },
  },
  {
    files: ["src/**/*.ts", "packaging/**/*.ts", "scripts/**/*.ts"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/switch-exhaustiveness-check": "error",
    },
  },
  {
    files: ["src/**/*.ts"],
    ignores: ["src/cli/**"],
    rules: {
      "no-console": "error",
      "no-restricted-properties": [
        "error",
        ...["exit", "stdout", "stderr"].map((property) => ({
          object: "process",
          property,
          message: "Only src/cli prints or exits.",
        })),
      ],
    },
  },
  { files: ["src/plan/**"], rules: forbidImports([...CLIENT_LIBRARIES, "../*"], "The planner is pure.") },
  {
    files: ["src/shutdown/**"],
    rules: forbidImports(
      [...CLIENT_LIBRARIES, "../host/*", "../runtime/*", "../kube/*", "!../kube/taints.ts"],
      "Go through ports.ts.",
    ),
  },
);
