# Publishes the phone app for use with an external broker. See docs/hosted-broker.md.
name: Pages

on:
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  export:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo run --locked -- app export target/pages
        env:
          MSHIP_REQUIRE_APP: 1
      - uses: actions/upload-pages-artifact@v4
        with:
          path: target/pages

  deploy:
    needs: export
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
