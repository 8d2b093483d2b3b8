# Run `buf generate` after changing proto/, and commit the result.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/lullpool/lull
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/lullpool/lull
