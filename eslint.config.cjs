// .ci/run installs ESLint outside the tree. This file is CommonJS because only require() looks in NODE_PATH.
const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  js.configs.recommended,
  {files: ['internal/web/static/**/*.js'], languageOptions: {globals: globals.browser}},
];
