const { configs } = require("@eslint/js");

module.exports = [
  {
    files: ["**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      ...configs.recommended.rules,
      /* The scripts share one scope, which tsc checks as a whole. */
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      eqeqeq: "error",
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      /* Names come from the profiled program, and must never be parsed as markup. */
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({
          property,
        })),
      ],
    },
  },
];
