VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
MODULE  := github.com/gpudirect/gpudirect
LDFLAGS := -X $(MODULE)/cmd/gpudirect/internal/version.stamped=$(VERSION)
TOOLS   := .tools/bin

# A static binary, and one build cache for it, the tests and a control plane built from source.
export CGO_ENABLED ?= 0

.PHONY: help build demo test test-race lint generate verify sandbox sandbox-down cluster-tools sandbox-command

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/gpudirect
	@echo "Building bin/gpudirect (a few minutes the first time)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: sandbox-command ## Start a local cluster, run a Job through the webhook, and stop the cluster
	@$(TOOLS)/sandbox demo

test: cluster-tools build ## Run the unit and end-to-end tests
	go test -count=1 -parallel 4 -timeout 20m ./...

test-race: cluster-tools ## Run them, and the server that they start, under the race detector
	CGO_ENABLED=1 GOFLAGS="$(GOFLAGS) -race" go test -count=1 -timeout 30m ./...

lint: ## Type-check and lint all code, and the chart
	@e2e/tools/install.sh lint
	@e2e/tools/install.sh cluster
	go vet ./...
	$(TOOLS)/golangci-lint run
	$(TOOLS)/helm lint --strict --quiet manifests/chart

generate: ## Rewrite the CRD, the deep-copy code, the golden files and the generated docs
	@e2e/tools/install.sh generate
	$(TOOLS)/controller-gen object crd paths=./api/... output:crd:dir=manifests/chart/templates
	go test ./webhook/inject ./cmd/gpudirect -run 'Golden' -update

verify: ## Check that go.mod and the generated files are current
	go mod tidy -diff
	@e2e/tools/install.sh generate
	$(TOOLS)/controller-gen object paths=./api/... output:stdout | diff api/v1alpha1/zz_generated.deepcopy.go -
	$(TOOLS)/controller-gen crd paths=./api/... output:stdout | diff manifests/chart/templates/gpudirect.dev_gpupools.yaml -
	go test ./webhook/inject ./cmd/gpudirect -run 'Golden'

sandbox: sandbox-command ## Leave a local cluster running, with its kubeconfig in .sandbox/kubeconfig
	@$(TOOLS)/sandbox up

sandbox-down: ## Stop it
	@if [ -x $(TOOLS)/sandbox ]; then $(TOOLS)/sandbox down; else echo "No sandbox is running."; fi

cluster-tools:
	@e2e/tools/install.sh cluster

sandbox-command: cluster-tools build
	@echo "Building the sandbox"
	@go build -o $(TOOLS)/sandbox ./e2e/cmd/sandbox
