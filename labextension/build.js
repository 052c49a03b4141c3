// Bundles src/ as a prebuilt extension, into the folder that the first argument names.

import { resolve } from "node:path";
import { rspack } from "@rspack/core";

// The page has these already, and a second copy would not work with its editors.
const SHARED = [
  "@codemirror/language",
  "@codemirror/state",
  "@jupyterlab/codemirror",
  "@lezer/common",
  "@lezer/highlight",
];
const fromThePage = { import: false, singleton: true, requiredVersion: false };

const configuration = {
  context: import.meta.dirname,
  mode: "production",
  entry: {},
  output: {
    path: resolve(process.argv[2]),
    chunkFilename: "extension.js",
    uniqueName: "gptmagic",
    clean: true,
  },
  resolve: { extensions: [".ts"] },
  module: {
    rules: [{ test: /\.ts$/, loader: "builtin:swc-loader", options: { jsc: { target: "es2022" } } }],
  },
  plugins: [
    new rspack.container.ModuleFederationPluginV1({
      name: "gptmagic",
      library: { type: "var", name: ["_JUPYTERLAB", "gptmagic"] },
      filename: "remoteEntry.js",
      exposes: { "./extension": "./src/index.ts" },
      shared: Object.fromEntries(SHARED.map((name) => [name, fromThePage])),
    }),
  ],
};

rspack(configuration, (error, stats) => {
  if (error || stats.hasErrors()) throw error ?? new Error(stats.toString("errors-only"));
});
