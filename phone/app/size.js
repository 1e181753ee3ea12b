// Fails if the built app, gzipped, is over its budget.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stdout } from "node:process";
import { gzipSync } from "node:zlib";

const BUDGET = 200_000;

const bytes = readdirSync("dist", { recursive: true, withFileTypes: true })
  .filter((entry) => entry.isFile())
  .reduce((sum, file) => sum + gzipSync(readFileSync(join(file.parentPath, file.name))).length, 0);

if (bytes > BUDGET) throw new Error(`the app is ${bytes} bytes gzipped: the limit is ${BUDGET}`);
stdout.write(`${bytes} of ${BUDGET} bytes gzipped\n`);
