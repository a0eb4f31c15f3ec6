# Copy to .github/workflows/. It expects a checkout of unwind-audit in tools/unwind-audit, such as a
# submodule; `uses: OWNER/REPOSITORY@COMMIT` works too, with a repository that holds unwind-audit.
name: unwind-audit

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    permissions:
      actions: read # upload-sarif needs it in a private repository.
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
          persist-credentials: false

      - name: Build # Replace this with your build.
        run: make && make install DESTDIR="$PWD/dist"

      - uses: ./tools/unwind-audit
        with:
          paths: dist

      - if: ${{ !cancelled() && hashFiles('unwind-audit-results/unwind-audit.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: unwind-audit-results/unwind-audit.sarif
          category: unwind-audit # In a matrix, add the architecture.

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: unwind-audit
          path: unwind-audit-results
