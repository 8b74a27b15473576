VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
MODULE  := github.com/gpudirect/gpudirect
LDFLAGS := -X $(MODULE)/internal/version.stamped=$(VERSION)
TOOLS   := .tools/bin

# A static binary, and one build cache for it, the tests and a control plane built from source.
export CGO_ENABLED ?= 0
# gRPC's debug pages use templates, which keep the linker from dropping unused methods: a quarter of the program.
override GOFLAGS += -tags=grpcnotrace
export GOFLAGS
# For what loads NVML. go-nvml binds deprecated functions too, and would print a warning for each.
CGO := CGO_ENABLED=1 CGO_CFLAGS="$(or $(CGO_CFLAGS),-O2 -g) -Wno-deprecated-declarations"

# The benchmarks to run, and the packages that have them.
BENCH          ?= .
BENCH_PACKAGES := ./e2e ./e2e/bench
FUZZTIME       ?= 1m

# Where `make install` puts the programs, under DESTDIR.
PREFIX ?= /usr/local

# What `make images` and `make dist` make: see docs/install.md. With no REGISTRY the images are tarballs, and with
# no BASE they hold only what the programs need.
IMAGES        ?= gpudirect gpudirect-exporter
ARCHS         ?= amd64 arm64
PLATFORMS     ?= $(addprefix linux-,$(ARCHS)) darwin-arm64
REGISTRY      ?=
BASE          ?=
EXPORTER_BASE ?=
TAG           := $(or $(VERSION),dev)
HELM          ?= $(or $(shell command -v helm),$(TOOLS)/helm)

# The exporter's C compiler for each architecture: this machine's own, or else Debian's cross compiler.
HOST      = $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
CC_amd64 ?= $(if $(filter linux-amd64,$(HOST)),$(CC),x86_64-linux-gnu-gcc)
CC_arm64 ?= $(if $(filter linux-arm64,$(HOST)),$(CC),aarch64-linux-gnu-gcc)

.PHONY: help build demo test test-unit test-race test-kueue test-gpu fuzz bench lint generate verify baseline sandbox sandbox-down
.PHONY: install images dist test-node test-ranks cluster-tools test-tools sandbox-command require-compilers FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/gpudirect, and bin/gpudirect-exporter, which needs a C compiler
	@echo "Building bin/gpudirect and bin/gpudirect-exporter (a few minutes the first time)"
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/gpudirect
	@if [ "$$(go env GOOS GOARCH)" = "$$(go env GOHOSTOS GOHOSTARCH)" ] || [ "$(origin CC)" != default ]; then \
		$(CGO) go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/gpudirect-exporter; \
	else \
		echo "Leaving out bin/gpudirect-exporter: to cross-build it, set CC to a C compiler for the target"; \
	fi

install: build ## Copy the programs to PREFIX/bin, with the links that make gpudirect a kubectl plugin
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/gpudirect $$(ls bin/gpudirect-exporter 2>/dev/null) "$(DESTDIR)$(PREFIX)/bin"
	ln -sf gpudirect "$(DESTDIR)$(PREFIX)/bin/kubectl-gpudirect"
	ln -sf gpudirect "$(DESTDIR)$(PREFIX)/bin/kubectl_complete-gpudirect"

images: require-compilers $(addprefix dist/bin/linux-,$(ARCHS)) ## Build both images with no Docker, as tarballs in dist or pushed to REGISTRY
	@go run ./hack/release images --version '$(TAG)' --registry '$(REGISTRY)' \
		--base 'gpudirect=$(BASE)' --base 'gpudirect-exporter=$(EXPORTER_BASE)' \
		$(foreach arch,$(ARCHS),--binaries $(arch)=dist/bin/linux-$(arch) --cc '$(arch)=$(CC_$(arch))') $(IMAGES)

dist: require-compilers $(addprefix dist/bin/,$(PLATFORMS)) ## Write the archives, the packaged chart, one plain YAML and checksums to dist
	@[ '$(HELM)' != $(TOOLS)/helm ] || e2e/tools/install.sh cluster
	@HELM='$(HELM)' hack/release/dist.sh '$(TAG)' '$(REGISTRY)' $(PLATFORMS)

# This fails at once, and not after minutes of compiling what needs no C.
require-compilers:
ifneq ($(filter gpudirect-exporter,$(IMAGES)),)
	@$(foreach arch,$(ARCHS),command -v '$(firstword $(CC_$(arch)))' >/dev/null || { \
		echo "The exporter needs a C compiler for linux/$(arch), and there is no '$(CC_$(arch))'. Install it (on Debian, crossbuild-essential-$(arch))," \
			"set CC_$(arch), leave $(arch) out of ARCHS, or pass IMAGES=gpudirect." >&2; exit 1; };)
endif

# The flags are those of `make build` but for the linker's, so the two share a build cache.
dist/bin/%: os = $(word 1,$(subst -, ,$*))
dist/bin/%: arch = $(word 2,$(subst -, ,$*))
dist/bin/%: FORCE
	@echo "Building for $(os)/$(arch) (a few minutes the first time)"
	@GOOS=$(os) GOARCH=$(arch) CGO_ENABLED=0 go build -ldflags '-s -w $(LDFLAGS)' -o $@/ ./cmd/gpudirect
	@if [ $(os) = linux ] && [ -n '$(filter gpudirect-exporter,$(IMAGES))' ]; then \
		GOOS=linux GOARCH=$(arch) CC='$(CC_$(arch))' $(CGO) go build -ldflags '-s -w $(LDFLAGS)' -o $@/ ./cmd/gpudirect-exporter; \
	else \
		rm -f $@/gpudirect-exporter; \
	fi

demo: sandbox-command ## Start a local cluster, run a Job through the webhook, and stop the cluster
	@$(TOOLS)/sandbox demo

# Tests make much garbage, and memory is cheaper than the time to collect it.
test test-unit: export GOGC ?= 400

test: test-tools build ## Run the unit and end-to-end tests
	go test -count=1 -timeout 20m ./...

test-unit: ## Run only the tests that need no control plane
	go test $$(go list ./... | grep -v /e2e)

test-race: test-tools ## Run all tests, and the server that they start, under the race detector
	$(CGO) GOFLAGS="$(GOFLAGS) -race" go test -count=1 -timeout 30m ./...

test-node: ## Install, upgrade and uninstall the real images on a real kubelet. It needs root on Linux, or SUDO=sudo
	@SUDO='$(SUDO)' e2e/node/can-run.sh
	@$(MAKE) --no-print-directory cluster-tools build
	@e2e/tools/install.sh kubelet
	@e2e/tools/install.sh runtime
	@go run ./hack/release images --version test --out .tools/node --binaries "$$(go env GOARCH)=bin" gpudirect gpudirect-exporter >/dev/null
	@cd "$$(go list -m -f '{{.Dir}}' github.com/GoogleCloudPlatform/gke-networking-api)/config/crds" && \
		install -m 644 networking.gke.io_networks.yaml networking.gke.io_gkenetworkparamsets.yaml "$(CURDIR)/.tools/node"
	go test -count=1 -v $(if $(SUDO),-exec '$(SUDO)') ./e2e/node -node $(NODE_FLAGS)
	@[ -n '$(NODE_FLAGS)' ] || $(MAKE) --no-print-directory test-ranks

test-ranks: cluster-tools build ## Run the bandwidth test's pods with real sshd and Open MPI, over a shaped link. It needs root and micromamba
	@e2e/tools/mpi.sh
	go test -count=1 -v $(if $(SUDO),-exec '$(SUDO) env "PATH=$(PATH)" "HOME=$(HOME)"') ./e2e/ranks -ranks

test-kueue: test-tools build ## Run workloads through the real Kueue and JobSet controllers, which are slow to build
	@e2e/tools/operators.sh controllers
	go test -count=1 ./e2e -run Kueue -kueue

fuzz: ## Fuzz each parser for FUZZTIME. What fails is saved under testdata/fuzz, and becomes a test
	@git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$$(dirname $$file)" || exit; \
	done

test-gpu: ## Build bin/gpu.test and run it. It compares the exporter with nvidia-smi, and can be copied to a GPU machine
	$(CGO) go test -c -tags gpu,grpcnotrace -o bin/gpu.test ./e2e/gpu
	bin/gpu.test -test.v

bench: test-tools build ## Run the benchmarks, each of which fails if it misses its goal. BENCH=REGEXP picks some
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m $(BENCH_PACKAGES)

# The linter's cache holds file paths, so one that checkouts share reports on another checkout's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: ## Type-check and lint all code, and the chart
	@e2e/tools/install.sh lint
	@e2e/tools/install.sh cluster
	go vet ./...
	$(CGO) go vet ./exporter/nvml
	$(TOOLS)/golangci-lint run
	$(CGO) $(TOOLS)/golangci-lint run ./exporter/nvml
	$(TOOLS)/helm lint --strict --quiet manifests/chart
	$(TOOLS)/helm lint --strict --quiet manifests/chart --values manifests/examples/values-exporter.yaml
	$(TOOLS)/helm lint --strict --quiet manifests/chart --set certManager.enabled=true,networkPolicy.enabled=true,cleanup.hook=always \
		--set nodeComponents.tcpxoInstaller.enabled=true,nodeComponents.rdmaInstaller.enabled=true,nodeComponents.deviceInjector.enabled=true

CRDS := manifests/chart/templates/gpudirect.dev_*.yaml
# The packages whose tests compare today's interfaces with hack/compat/baseline.
COMPAT := ./hack/compat ./cmd/gpudirect ./cmd/gpudirect-exporter
# The pages of docs/reference that hack/refdoc writes.
REFERENCE := annotations findings gpupool metrics values

generate: ## Rewrite the CRDs, the deep-copy code, the chart's schema, the golden files and the generated docs
	@e2e/tools/install.sh generate
	rm -f $(CRDS)
	$(TOOLS)/controller-gen object crd paths=./api/... output:crd:dir=manifests/chart/templates
	go run ./hack/refdoc values-schema >manifests/chart/values.schema.json
	for page in $(REFERENCE); do go run ./hack/refdoc $$page >docs/reference/$$page.md || exit; done
	go test ./webhook/inject ./cmd/gpudirect -run 'Golden' -update

verify: ## Check that go.mod and the generated files are current, and that nothing released is broken
	go mod tidy -diff
	@e2e/tools/install.sh generate
	$(TOOLS)/controller-gen object paths=./api/... output:stdout | diff api/v1alpha1/zz_generated.deepcopy.go -
	crds=$$(mktemp -d) && trap 'rm -r "$$crds"' EXIT && mkdir "$$crds/chart" && cp $(CRDS) "$$crds/chart" && \
		$(TOOLS)/controller-gen crd paths=./api/... output:crd:dir="$$crds/generated" && diff -r "$$crds/chart" "$$crds/generated"
	go run ./hack/refdoc values-schema | diff manifests/chart/values.schema.json -
	for page in $(REFERENCE); do go run ./hack/refdoc $$page | diff docs/reference/$$page.md - || exit; done
	go test -count=1 ./webhook/inject $(COMPAT) -run 'Golden|Released'

baseline: ## At a release, record its Go API, flags, chart values, CRD fields and metrics as what `make verify` holds
	MOVE_BASELINE=1 go test -count=1 $(COMPAT) -run 'Released'

sandbox: sandbox-command ## Leave a local cluster running, with its kubeconfig in .sandbox/kubeconfig. NODES=8 gives it more nodes, and CLASSES=true ComputeClasses
	@$(TOOLS)/sandbox up

sandbox-down: ## Stop the sandbox
	@if [ -x $(TOOLS)/sandbox ]; then $(TOOLS)/sandbox down; else echo "No sandbox is running."; fi

# The stand-ins for NVML are built against NVIDIA's own header, from go-nvml, so that their ABI is the real one.
STAND_INS := .tools/lib/nvml.so .tools/lib/nvml-old.so
.tools/lib/nvml-old.so: STAND_IN_FLAGS := -DOLD_DRIVER
$(STAND_INS): e2e/internal/fakegpu/standin/nvml.c go.mod
	@mkdir -p $(@D)
	@go mod download github.com/NVIDIA/go-nvml
	@$(CC) -shared -fPIC -O2 -Wall $(STAND_IN_FLAGS) -isystem "$$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml" -o $@ $< -ldl

cluster-tools: $(STAND_INS)
	@e2e/tools/install.sh cluster

# The chart's cert-manager objects are checked against its real CRDs, which its Go module has.
CERT_MANAGER := github.com/cert-manager/cert-manager@v1.21.3
CERT_MANAGER_CRDS := .tools/cert-manager-$(lastword $(subst @, ,$(CERT_MANAGER))).yaml
$(CERT_MANAGER_CRDS):
	@mkdir -p $(@D)
	@cd / && go mod download $(CERT_MANAGER)
	@for crd in certificates issuers; do echo ---; cat "$$(go env GOMODCACHE)/$(CERT_MANAGER)/deploy/crds/cert-manager.io_$$crd.yaml" || exit; done >$@.new
	@rm -f .tools/cert-manager-*.yaml && mv $@.new $@

test-tools: cluster-tools $(CERT_MANAGER_CRDS)
	@e2e/tools/install.sh monitoring
	@e2e/tools/operators.sh crds

sandbox-command: cluster-tools build
	@echo "Building the sandbox"
	@go build -o $(TOOLS)/sandbox ./e2e/cmd/sandbox
