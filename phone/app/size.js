// Fails if the app's first load, gzipped, is over its budget.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stdout } from "node:process";
import { gzipSync } from "node:zlib";

const BUDGET = 200_000;

const page = readFileSync("dist/index.html", "utf8");
let first = 0;
let lazy = 0;
for (const file of readdirSync("dist", { recursive: true, withFileTypes: true })) {
  if (!file.isFile()) continue;
  const bytes = gzipSync(readFileSync(join(file.parentPath, file.name))).length;
  // The page names every asset that it imports statically.
  if (file.parentPath.endsWith("assets") && !page.includes(file.name)) lazy += bytes;
  else first += bytes;
}

if (first > BUDGET) throw new Error(`the first load is ${first} bytes gzipped: the limit is ${BUDGET}`);
stdout.write(`first load: ${first} of ${BUDGET} bytes gzipped; loaded later: ${lazy}\n`);
