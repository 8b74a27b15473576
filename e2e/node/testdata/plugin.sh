#!/bin/sh
# Stands in for the script that unpacks the gIB plugin in Google's image.
mkdir -p /var/lib/gib/lib64
echo "the stand-in plugin" >/var/lib/gib/lib64/libnccl-net.so
