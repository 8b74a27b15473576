#!/bin/sh
# The half of `make dist` that follows the compiling.
#
#   dist.sh VERSION REGISTRY PLATFORM...
set -eu

version=$1 registry=${2%/}
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -f dist/*.tar.gz dist/*.tgz dist/gpudirect.yaml dist/SHA256SUMS

# The packaged chart's default images are the ones that `make images` makes with the same VERSION and REGISTRY.
cp -R manifests/chart "$scratch/chart"
cp LICENSE "$scratch/chart"
sed "s|^\( *repository: \)gpudirect|\1${registry:+$registry/}gpudirect|" manifests/chart/values.yaml >"$scratch/chart/values.yaml"
# Helm wants a semantic version, which a checkout with no tag lacks.
case $version in
v[0-9]*.*.* | [0-9]*.*.*) chart_version=${version#v} ;;
*) chart_version=$(sed -n 's/^version: //p' manifests/chart/Chart.yaml)-g$version ;;
esac
"$HELM" package "$scratch/chart" --version "$chart_version" --app-version "$version" --destination dist >/dev/null

{
	printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gpudirect-system\n'
	"$HELM" template gpudirect "dist/gpudirect-$chart_version.tgz" --namespace gpudirect-system
} >"$scratch/rendered.yaml"
grep -v 'app.kubernetes.io/managed-by: Helm$' "$scratch/rendered.yaml" >dist/gpudirect.yaml

for platform; do
	go run ./hack/release archive "dist/gpudirect_${version}_$platform.tar.gz" "dist/bin/$platform" LICENSE README.md docs manifests
done

cd dist
sum=$(command -v sha256sum || echo shasum -a 256)
for file in ./*.tar.gz ./*.tgz gpudirect.yaml ./*_"$version"_*.image.tar; do
	[ ! -f "$file" ] || $sum "${file#./}"
done >SHA256SUMS
sed 's|^[0-9a-f]* *|Wrote dist/|' SHA256SUMS | grep -v '\.image\.tar$'
