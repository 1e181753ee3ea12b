name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        # A binary runs on the glibc that it was built with, and on later ones. The container has 2.35.
        include:
          - { runner: ubuntu-24.04, container: "ubuntu:22.04" }
          - { runner: ubuntu-24.04-arm, container: "ubuntu:22.04" }
          - { runner: macos-15, container: "" }
          - { runner: macos-15-intel, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - name: Install what the container lacks
        if: matrix.container
        env:
          DEBIAN_FRONTEND: noninteractive
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends build-essential ca-certificates curl git perl
          curl --proto '=https' --fail --silent --show-error --output /tmp/rustup.sh https://sh.rustup.rs
          sh /tmp/rustup.sh -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: .ci/release
      - name: Check that the binary needs no later glibc than the manual says
        if: matrix.container
        run: |
          needed=$(objdump -T target/release/mship | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
          echo "$needed"
          dpkg --compare-versions "${needed#GLIBC_}" le 2.35
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*.tar.gz*

  publish:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --title "$GITHUB_REF_NAME" ./*.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
