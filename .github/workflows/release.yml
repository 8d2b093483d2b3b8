name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests build the previous release
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Check that the tag is the source's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "var Version = \"${version%%-*}\"" internal/cli/cli.go ||
            { echo "::error::set Version in internal/cli/cli.go to ${version%%-*}, and tag that commit"; exit 1; }
      - name: Test installing and upgrading
        run: sudo env "PATH=$PATH" CI=true ./test.sh -run 'Package|Clone|PreviousRelease|Restart'
      - name: Build
        run: packaging/build -v "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum --check SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --prerelease=${{ contains(github.ref_name, '-') }} lull_* SHA256SUMS
