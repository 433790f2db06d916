// The type checker knows the browser's globals, and reports a name that is not defined.
module.exports = [require('@eslint/js').configs.recommended, { rules: { 'no-undef': 'off' } }];
