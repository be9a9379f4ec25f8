// .ci/run copies this to where it installs ESLint. The type checker finds undefined names.
import js from "@eslint/js";

export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
