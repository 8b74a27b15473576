# The images and nodes of the node components. A test holds them to the built-in machine table.
# The commands are those of Google's installers in github.com/GoogleCloudPlatform/container-engine-accelerators at 992db812.
#
# `value` is the key under nodeComponents. `unpack` fills `from` in the container, and `to` is below the node's
# /home/kubernetes/bin. The driver's installer must be the one to create a directory that is marked `driverOwns`.
installers:
  nccl-tcpx-installer:
    value: tcpxInstaller
    stack: tcpx
    instanceTypes: [a3-edgegpu-8g, a3-edgegpu-8g-nolssd, a3-highgpu-8g, a3-highgpu-8g-nolssd]
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev
    release: v3.1.12
    unpack: install --install-nccl
    from: /var/lib/tcpx/lib64
    to: nvidia/lib64
    driverOwns: true
  nccl-tcpxo-installer:
    value: tcpxoInstaller
    stack: tcpxo
    instanceTypes: [a3-megagpu-8g, a3-megagpu-8g-nolssd]
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev
    release: v1.0.15
    prepare: files/node/prepare-tcpxo.sh
    unpack: install --install-nccl
    from: /var/lib/tcpxo/lib64
    to: nvidia/lib64
    driverOwns: true
  # Google's also copies gIB among the driver's libraries, where every GPU pod would find it. Wired pods need no such copy.
  nccl-rdma-installer: &rdma
    value: rdmaInstaller
    stack: rdma
    instanceTypes: [a3-ultragpu-8g, a3-ultragpu-8g-nolssd, a4-highgpu-8g, a4-highgpu-8g-nolssd]
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib
    release: v1.1.1
    unpack: install
    from: /var/lib/gib
    to: gib
  nccl-rdma-installer-arm64:
    <<: *rdma
    instanceTypes: [a4x-highgpu-4g, a4x-highgpu-4g-nolssd]
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-arm64
    release: v1.1.0

deviceInjector:
  instanceTypes: [a3-edgegpu-8g, a3-edgegpu-8g-nolssd, a3-highgpu-8g, a3-highgpu-8g-nolssd, a3-megagpu-8g, a3-megagpu-8g-nolssd]
  image: gcr.io/gke-release/nri-device-injector
  digest: sha256:6e79483d52abdc28454bf186320b10a56b0f117a10e8d65d5c74dbb821a76970
