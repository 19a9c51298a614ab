#!/usr/bin/env node
import { CommanderError } from "commander";
import { describeError } from "../base/errors.ts";
import { ConfigError } from "../config/errors.ts";
import { createProgram, NAME } from "./program.ts";
import { exitWith } from "./terminal.ts";

// A reader that has seen enough, such as head, or a terminal that is gone, is no failure of the command.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE" && code !== "EIO") process.exitCode = 1;
  });
}

try {
  await createProgram().parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) {
    process.stderr.write(`${NAME}: ${error instanceof ConfigError ? error.message : describeError(error)}\n`);
  }
  await exitWith(error instanceof CommanderError ? error.exitCode && 2 : error instanceof ConfigError ? 2 : 1);
}
