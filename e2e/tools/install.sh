#!/bin/sh
# Installs a group of development tools into .tools/bin: from conda-forge if micromamba is on PATH, which
# takes seconds, and otherwise from Go source.
#
#   install.sh cluster     etcd, the Kubernetes control plane, kubectl and helm
#   install.sh lint        golangci-lint
#   install.sh generate    controller-gen
#   install.sh monitoring  prometheus and promtool. conda-forge has no promtool, so these come from PATH, or
#                          else from the Debian or Ubuntu package, or else from Go source
#   install.sh kubelet     the kubelet that conda-forge has with that control plane
#   install.sh runtime     containerd, runc, CNI plugins and a static busybox, from the Debian or Ubuntu packages
set -eu

group=${1:?usage: install.sh cluster|lint|generate|monitoring|kubelet|runtime}
here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../.." && pwd)/.tools
bin=$tools/bin
lint_version=2.12.2

case $group in
cluster)
	programs="etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm"
	packages="kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0"
	;;
lint)
	programs=golangci-lint
	packages="golangci-lint=$lint_version"
	module=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version
	;;
generate)
	programs=controller-gen
	packages=
	module=sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
	;;
monitoring)
	programs="prometheus promtool"
	module=github.com/prometheus/prometheus@v0.313.7
	;;
kubelet)
	"$here/install.sh" cluster
	programs=kubelet
	;;
runtime)
	programs="containerd containerd-shim-runc-v2 ctr runc busybox bridge host-local loopback"
	packages="containerd runc busybox-static containernetworking-plugins"
	;;
*)
	echo "install.sh: no group is called $group; use cluster, lint, generate, monitoring, kubelet or runtime" >&2
	exit 2
	;;
esac

# The stamp changes with any version that this script pins or builds.
stamp=$(cat "$here/install.sh" "$here/kubernetes/go.mod" "$here/helm/go.mod" | cksum)
current=yes
for program in $programs; do
	[ -x "$bin/$program" ] || current=no
done
if [ $current = yes ] && [ "$(cat "$tools/$group.installed" 2>/dev/null)" = "$stamp" ]; then
	exit 0
fi
mkdir -p "$bin"
for program in $programs; do
	rm -f "$bin/$program"
done

from_conda() {
	echo "Installing from conda-forge: $packages"
	rm -rf "$tools/conda-$group"
	# shellcheck disable=SC2086 # one word for each package
	micromamba create --yes --quiet --prefix "$tools/conda-$group" --override-channels --channel conda-forge $packages || return 1
	for program in $programs; do
		ln -s "../conda-$group/bin/$program" "$bin/$program" || return 1
	done
}

from_path() {
	for program in $programs; do
		found=$(command -v "$program") || return 1
		ln -sf "$found" "$bin/$program"
	done
}

# from_apt PACKAGE... unpacks them and does not install them. With lists of its own, that needs no root.
from_apt() (
	command -v apt-get >/dev/null || return 1
	echo "Unpacking the system's packages of: $programs"
	dir=$tools/apt-$group
	rm -rf "$dir" && mkdir -p "$dir/lists/partial" && cd "$dir" || return 1
	apt() { apt-get -qq -o Dir::State::Lists="$dir/lists" -o Dir::Cache="$dir" -o APT::Sandbox::User="$(id -un)" "$@"; }
	# One source that is out of reach need not matter.
	apt update || true
	for package; do
		# Older releases have promtool in the package of prometheus.
		[ -x "usr/bin/$package" ] || { apt download "$package" && dpkg-deb --extract "$package"_*.deb .; } || return 1
	done
	for program in $programs; do
		found=$(find . -type f -perm -u+x -name "$program" ! -path './etc/*' ! -path './usr/share/*' | head -n 1)
		[ -n "$found" ] || return 1
		ln -sf "../apt-$group/$found" "$bin/$program"
	done
	rm -rf lists ./*.deb ./*.bin
)

# progress passes on what `go build -v` says, as a count in place of thousands of package names.
progress() {
	count=0
	while read -r line; do
		case $line in
		"go: downloading "*) ;;
		*[:\ ]*) echo "$line" ;;
		esac
		count=$((count + 1))
		[ $((count % 100)) -ne 0 ] || echo "  $count modules and packages done"
	done
}

# build PROGRAM MODULE PACKAGE [LDFLAGS]
build() {
	echo "Building $1"
	go build -C "$here/$2" -v -ldflags "-s -w ${4:-}" -o "$bin/$1" "$3" 2>&1 | progress
	[ -x "$bin/$1" ]
}

from_source() {
	export CGO_ENABLED=0
	if [ "$group" = monitoring ]; then
		echo "Building $module. The first time, this takes about 7 minutes on 2 cores."
		# `go install` refuses a module with exclude or replace lines, so it is built as a dependency.
		mkdir -p "$tools/source-$group"
		printf 'module monitoring\n\nrequire %s %s\n' "${module%@*}" "${module#*@}" >"$tools/source-$group/go.mod"
		for program in $programs; do
			rm -f "$bin/$program"
			go build -C "$tools/source-$group" -mod=mod -v -o "$bin/$program" "${module%@*}/cmd/$program" 2>&1 | progress
			[ -x "$bin/$program" ]
		done
		return
	elif [ "$group" != cluster ]; then
		echo "Building $module"
		GOBIN=$bin go install -v "$module" 2>&1 | progress
		[ -x "$bin/$programs" ]
		return
	fi
	echo "Building a Kubernetes control plane from source. The first time, this takes about 10 minutes on 2 cores."
	version=$(go list -C "$here/kubernetes" -m -f '{{.Version}}' k8s.io/kubernetes)
	minor=$(echo "$version" | cut -d. -f2)
	# Without these, the programs call themselves v0.0.0.
	stamped=
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		stamped="$stamped -X $package.gitVersion=$version -X $package.gitMajor=1 -X $package.gitMinor=$minor"
	done
	build etcd kubernetes go.etcd.io/etcd/server/v3
	for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
		build $program kubernetes k8s.io/kubernetes/cmd/$program "$stamped"
	done
	build helm helm helm.sh/helm/v4/cmd/helm
}

if [ "$group" = monitoring ]; then
	from_path || from_apt prometheus promtool || from_source
elif [ "$group" = runtime ]; then
	# shellcheck disable=SC2086 # one word for each package
	from_apt $packages || { echo "install.sh: could not unpack $packages; see that apt-get can download them" >&2 && exit 1; }
elif [ "$group" = kubelet ]; then
	[ -L "$bin/kube-apiserver" ] || { echo "install.sh: the kubelet comes from conda-forge; put micromamba on PATH and remove .tools" >&2 && exit 1; }
	ln -s ../conda-cluster/bin/kubelet "$bin/kubelet"
elif [ -z "$packages" ] || ! command -v micromamba >/dev/null; then
	from_source
elif ! from_conda; then
	echo "conda-forge does not have these for this machine."
	from_source
fi
echo "$stamp" >"$tools/$group.installed"
