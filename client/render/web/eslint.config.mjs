import js from "@eslint/js";
import globals from "globals";

export default [
    js.configs.recommended,
    {
        languageOptions: { globals: globals.browser },
        rules: {
            eqeqeq: "error",
            "no-eval": "error",
            "prefer-const": "error",
            // Names from profiled processes must stay text.
            "no-restricted-properties": [
                "error",
                { property: "innerHTML" },
                { property: "outerHTML" },
                { property: "insertAdjacentHTML" },
            ],
        },
    },
    { files: ["tests/**"], languageOptions: { globals: globals.node, sourceType: "commonjs" } },
];
