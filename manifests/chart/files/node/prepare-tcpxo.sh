# Prepares a node for TCPXO, from within the node's own namespaces. A second run disturbs no running job.
set -eu
PATH=$PATH:/sbin:/usr/sbin

# The node's firewall would drop the connections that peers open to the GPU NICs.
iptables -w -C INPUT -p tcp -j ACCEPT 2>/dev/null || iptables -w -I INPUT -p tcp -j ACCEPT
# It provides /dev/dmabuf_import_helper, which the daemon opens.
modprobe import-helper

# The plugin maps the memory of these PCI functions, and an unprivileged pod cannot reach it through /sys.
found=
for device in /sys/bus/pci/devices/*; do
  [ "$(cat "$device/vendor"):$(cat "$device/device")" = 0x1ae0:0x0084 ] || continue
  found=/dev/aperture_devices/${device##*/}
  mkdir -p "$found"
  [ -e "$found/vendor" ] || mount --bind "$(readlink -f "$device")" "$found"
  chmod -R a+r "$found"
  chmod a+w "$found"/resource*
done
if [ -z "$found" ]; then
  echo "This node has no PCI device 1ae0:0084, which TCPXO needs; give its pool the GPU NICs, or leave it out by nodeComponents.nodeSelector"
  exit 1
fi
