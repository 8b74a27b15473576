# Puts the plugin in directory $1 into the node's directory $2. With a third argument, it waits for another to create that.
set -eu
from=$1 to=$2 plugin=libnccl-net.so

if [ -z "$(find "$from" -name $plugin)" ]; then
  echo "The image left no $plugin in $from, so nothing is installed; check that its tag is a release of the plugin"
  exit 1
fi
if [ $# -gt 2 ] && [ ! -d "$to" ]; then
  echo "Waiting for the GPU driver's installer to create $to"
  until [ -d "$to" ]; do sleep 1; done
fi

# Writing over a library would crash the processes that have it mapped. A rename leaves them the old one.
staging=$to/.gpudirect-staging
rm -rf "$staging"
mkdir -p "$staging"
cp -RP "$from/." "$staging"
cd "$staging"
find . -type d -exec mkdir -p "$to/{}" \;
# Links follow their targets, and the plugin comes last, since pods start once they see it.
{
  find . -type f ! -name $plugin
  find . -type l ! -name $plugin
  find . -name $plugin
} | while read -r file; do
  mv -fT "$file" "$to/$file"
done
cd /
rm -r "$staging"
echo "Installed the plugin in $to"
