# `build` runs nfpm in a directory that holds the tarball's tree, and this directory as packaging/.
name: lull
arch: ${ARCH}
version: ${VERSION}
release: "1"
section: net
priority: optional
maintainer: The Lull project
homepage: https://github.com/lullpool/lull
license: Apache-2.0
description: |-
  compute pool of the computers that you already own, with no server
  Lull runs commands, batches, parallel programs and services on idle machines
  as if they ran here. A machine's owner always comes first.
  Installing it opens no port and lends nothing.
umask: 0o022
rpm:
  buildhost: localhost # or else no two machines would build the same package

contents:
  - {src: bin/lull, dst: /usr/bin/lull}
  - {src: packaging/systemd/system/lull.service, dst: /usr/lib/systemd/system/lull.service}
  - {src: packaging/systemd/user/lull.service, dst: /usr/lib/systemd/user/lull.service}
  - {src: packaging/default, dst: /etc/default/lull, type: config|noreplace}
  - {src: share/lull/ufw/lull, dst: /etc/ufw/applications.d/lull, type: config|noreplace}
  - {src: share/lull, dst: /usr/share/lull, type: tree}
  - {src: share/doc/lull, dst: /usr/share/doc/lull, type: tree}
  - {src: share/doc/lull/LICENSE, dst: /usr/share/doc/lull/copyright, packager: deb}
  - {src: share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: share/bash-completion/completions/lull, dst: /usr/share/bash-completion/completions/lull}
  - {src: share/fish/vendor_completions.d/lull.fish, dst: /usr/share/fish/vendor_completions.d/lull.fish}
  - {src: share/zsh/site-functions/_lull, dst: /usr/share/zsh/vendor-completions/_lull, packager: deb}
  - {src: share/zsh/site-functions/_lull, dst: /usr/share/zsh/site-functions/_lull, packager: rpm}

scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
