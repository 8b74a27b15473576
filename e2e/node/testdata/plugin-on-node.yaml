apiVersion: v1
kind: Pod
metadata:
  generateName: rdma-
  annotations:
    gpudirect.dev/inject: rdma
    gpudirect.dev/networks: vpc1,vpc2,vpc3,vpc4,vpc5,vpc6,vpc7,vpc8
    gpudirect.dev/plugin: node
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/stand-in:test
      imagePullPolicy: Never
      # It looks once, where the dynamic linker would.
      command: [sh, -c, 'IFS=:; for dir in $LD_LIBRARY_PATH; do cat $dir/libnccl-net.so && exit; done']
      resources: {limits: {nvidia.com/gpu: 8}}
