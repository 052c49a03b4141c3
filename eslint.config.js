import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(globalIgnores(["*", "!gptmagic", "!labextension", "*/prebuilt"]), {
  files: ["labextension/src/*.ts", "gptmagic/**/*.js"],
  extends: [js.configs.recommended, ts.configs.recommended],
  rules: { "no-undef": "off" }, // tsc knows the browser's names, and checks this
});
