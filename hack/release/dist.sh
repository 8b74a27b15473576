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
chart=dist/gpudirect-$chart_version.tgz

{
	printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gpudirect-system\n'
	"$HELM" template gpudirect "$chart" --namespace gpudirect-system
} >"$scratch/rendered.yaml"
grep -v 'app.kubernetes.io/managed-by: Helm$' "$scratch/rendered.yaml" >dist/gpudirect.yaml

# An archive keeps the checkout's layout, so that the docs' paths hold. Its chart is the packaged one.
contents=$scratch/contents
mkdir -p "$contents/manifests"
cp -R LICENSE docs "$contents"
cp -R manifests/examples "$contents/manifests"
tar -xmzf "$chart" -C "$scratch"
mv "$scratch/gpudirect" "$contents/manifests/chart"
# It has no Makefile, so its README has other sections on trying and installing.
{
	sed '/^## Try it$/,$d' README.md
	cat hack/release/archive-readme.md
	sed -n '/^## What to expect$/,$p' README.md
} >"$contents/README.md"
if grep '^make ' "$contents/README.md" || ! grep -q '^## What to expect$' "$contents/README.md"; then
	echo "README.md must keep its make commands between the headings 'Try it' and 'What to expect', which $0 goes by." >&2
	exit 1
fi
for platform; do
	go run ./hack/release archive "dist/gpudirect_${version}_$platform.tar.gz" "dist/bin/$platform" "$contents"
done

cd dist
sum=$(command -v sha256sum || echo shasum -a 256)
for file in ./*.tar.gz ./*.tgz gpudirect.yaml ./*_"$version"_*.image.tar; do
	[ ! -f "$file" ] || $sum "${file#./}"
done >SHA256SUMS
sed 's|^[0-9a-f]* *|Wrote dist/|' SHA256SUMS | grep -v '\.image\.tar$'
