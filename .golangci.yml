version: "2"
run:
  timeout: 15m
  build-tags: [gpu, grpcnotrace]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      # Each rule lists the packages of ours that a package may import.
      rules:
        leaves:
          files: ["**/api/**", "**/certs/**", "**/manifests/*.go", "**/internal/{finding,kube,list,text}/*.go", "!**/internal/finding/*_test.go"]
          list-mode: lax
          deny: &ours [{pkg: github.com/gpudirect/gpudirect, desc: "see the package table in docs/development.md"}]
        hack:
          files: ["**/hack/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/hack
            - github.com/gpudirect/gpudirect/internal/finding
          deny: *ours
        exporter:
          files: ["**/exporter/**"]
          list-mode: lax
          allow: [github.com/gpudirect/gpudirect/exporter]
          deny:
            - {pkg: github.com/gpudirect/gpudirect, desc: "see the package table in docs/development.md"}
            - {pkg: k8s.io/client-go/kubernetes, desc: "it links every API group, and the exporter must stay small"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "it links every API group, and the exporter must stay small"}
        machineconfig:
          files: ["**/machineconfig/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal/list
            - github.com/gpudirect/gpudirect/internal/text
          deny: *ours
        poolspec:
          files: ["**/internal/poolspec/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/manifests
            - github.com/gpudirect/gpudirect/internal/text
          deny: *ours
        facts:
          files: ["**/internal/facts/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal/facts
            - github.com/gpudirect/gpudirect/internal/finding
            - github.com/gpudirect/gpudirect/internal/list
            - github.com/gpudirect/gpudirect/internal/text
          deny: *ours
        decide-and-render:
          files: ["**/internal/decide/**", "**/internal/render/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal/facts
            - github.com/gpudirect/gpudirect/internal/finding
            - github.com/gpudirect/gpudirect/internal/list
            - github.com/gpudirect/gpudirect/internal/text
            - github.com/gpudirect/gpudirect/internal/decide
          deny: *ours
        inject:
          files: ["**/webhook/inject/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal
          deny: *ours
        pure:
          files: ["**/webhook/inject/**", "**/internal/{decide,facts,finding,list,render,text}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: os, desc: "wiring has no client, clock or I/O"}
            - {pkg: net, desc: "wiring has no client, clock or I/O"}
            - {pkg: time, desc: "wiring has no client, clock or I/O"}
            - {pkg: k8s.io/client-go, desc: "wiring has no client, clock or I/O"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "wiring has no client, clock or I/O"}
        webhook:
          files: ["**/webhook/**", "!**/webhook/inject/**"]
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal/facts
            - github.com/gpudirect/gpudirect/internal/finding
            - github.com/gpudirect/gpudirect/internal/kube
            - github.com/gpudirect/gpudirect/internal/list
            - github.com/gpudirect/gpudirect/internal/text
            - github.com/gpudirect/gpudirect/webhook
          deny: *ours
        gke:
          files: ["**/gke/**", "!**/gke/internal/provision/*_test.go"] # The model test admits pods.
          list-mode: lax
          allow:
            - github.com/gpudirect/gpudirect/api
            - github.com/gpudirect/gpudirect/machineconfig
            - github.com/gpudirect/gpudirect/internal/facts
            - github.com/gpudirect/gpudirect/internal/finding
            - github.com/gpudirect/gpudirect/internal/kube
            - github.com/gpudirect/gpudirect/internal/list
            - github.com/gpudirect/gpudirect/internal/text
            - github.com/gpudirect/gpudirect/internal/poolspec
            - github.com/gpudirect/gpudirect/gke
          deny: *ours
        commands:
          files: ["**/cmd/gpudirect*/**"]
          list-mode: lax
          deny: [{pkg: github.com/gpudirect/gpudirect/e2e, desc: e2e is for tests and the demo}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gpudirect/gpudirect]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
