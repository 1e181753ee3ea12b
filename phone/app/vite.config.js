import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { defineConfig } from "vite";

/** Tells the shell worker which files to keep, and changes its bytes whenever one of them changes. */
const shellManifest = {
  name: "shell-manifest",
  enforce: "post",
  generateBundle(_options, bundle) {
    const { publicDir } = this.environment.config;
    const copied = readdirSync(publicDir);
    const hash = createHash("sha256");
    for (const file of Object.values(bundle)) hash.update(file.code ?? file.source);
    for (const name of copied) hash.update(readFileSync(`${publicDir}/${name}`));

    const assets = Object.keys(bundle).filter((name) => name.startsWith("assets/"));
    const manifest = { version: hash.digest("hex").slice(0, 16), files: ["./", ...assets, ...copied] };
    const worker = bundle["shell.js"];
    worker.code = `const SHELL=${JSON.stringify(manifest)};${worker.code}`;
  },
};

export default defineConfig({
  base: "./",
  plugins: [shellManifest],
  build: {
    chunkSizeWarningLimit: 600,
    modulePreload: { polyfill: false },
    rolldownOptions: {
      input: { app: "index.html", shell: "src/worker/shell.ts", push: "src/worker/push.ts" },
      // A worker's address is its identity, so it cannot carry a hash.
      output: { entryFileNames: ({ name }) => (name === "app" ? "assets/app-[hash].js" : "[name].js") },
    },
  },
});
