#!/bin/sh
# Takes what the tests need of Kueue, JobSet and the training operators from their Go modules.
#
#   operators.sh crds         their CRDs, into .tools/operators, which takes seconds
#   operators.sh controllers  also the Kueue and JobSet controllers and manifests, which takes over 10 CPU-minutes
set -eu

what=${1:?usage: operators.sh crds|controllers}
here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../.." && pwd)/.tools
out=$tools/operators
stamp=$(cat "$here/operators.sh" "$here/kueue/go.mod" | cksum)
[ "$(cat "$tools/operator-$what.stamp" 2>/dev/null)" != "$stamp" ] || exit 0
mkdir -p "$out" "$tools/bin"

# directory MODULE. Kueue's module pins the operators that it works with.
directory() {
	go mod download -C "$here/kueue" "$1"
	go list -C "$here/kueue" -m -f '{{.Dir}}' "$1"
}

# crds MODULE FILE...
crds() {
	dir=$(directory "$1")
	shift
	for file; do
		install -m 644 "$dir/$file" "$out/"
	done
}

echo "Fetching the CRDs of Kueue, JobSet and the training operators"
kueue=config/components/crd/bases/kueue.x-k8s.io
crds sigs.k8s.io/kueue ${kueue}_workloads.yaml ${kueue}_resourceflavors.yaml ${kueue}_clusterqueues.yaml ${kueue}_localqueues.yaml ${kueue}_topologies.yaml
crds sigs.k8s.io/jobset config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml
crds sigs.k8s.io/lws config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml
crds github.com/ray-project/kuberay/ray-operator config/crd/bases/ray.io_rayclusters.yaml
crds github.com/kubeflow/mpi-operator manifests/base/kubeflow.org_mpijobs.yaml
crds github.com/kubeflow/training-operator manifests/base/crds/kubeflow.org_pytorchjobs.yaml
crds github.com/kubeflow/trainer/v2 manifests/base/crds/trainer.kubeflow.org_trainingruntimes.yaml

if [ "$what" = controllers ]; then
	"$here/install.sh" cluster
	for package in sigs.k8s.io/jobset sigs.k8s.io/kueue/cmd/kueue; do
		tool=${package##*/}
		echo "Building $tool"
		CGO_ENABLED=0 go build -C "$here/kueue" -ldflags '-s -w' -o "$tools/bin/$tool" $package
		"$tools/bin/kubectl" kustomize "$(directory "sigs.k8s.io/$tool")/config/default" >"$out/$tool.manifest"
	done
fi
echo "$stamp" >"$tools/operator-$what.stamp"
