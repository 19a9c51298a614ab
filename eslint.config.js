import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";
import { floorsRule } from "./scripts/eslint-floors.js";

const CLIENT_LIBRARIES = ["@kubernetes/*", "@grpc/*", "dbus-next", "systemd-notify"];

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
  {
    files: ["src/**/*.ts"],
    plugins: { layout: { rules: { floors: floorsRule } } },
    rules: { "layout/floors": "error" },
  },
  {
    files: ["src/{plan,model,shutdown,agent}/**"],
    rules: {
      "no-restricted-imports": [
        "error",
        { patterns: [{ group: CLIENT_LIBRARIES, message: "Go through model/ports.ts." }] },
      ],
    },
  },
);
