#!/bin/sh
# Installs Open MPI and OpenSSH from conda-forge into .tools/conda-mpi, and builds the stand-in for nccl-tests with them.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
prefix=$root/.tools/conda-mpi
# Google's test images are built on Ubuntu 22.04, which has Open MPI 4.1.
[ -x "$prefix/bin/mpirun" ] || micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge openmpi=4.1.6 openssh
"${CC:-cc}" -O2 -Wall -isystem "$prefix/include" -o "$prefix/bin/all_gather_stand_in" "$root/e2e/ranks/testdata/all_gather.c" \
	-L "$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi
