package exporter

import "github.com/prometheus/client_golang/prometheus"

// metrics describes every series. Each also has the label node.
type metrics struct {
	podMemory, podSMUtilization, podRequests          *metric
	up, info, utilization                             *metric
	total, used, reserved, host, unattributed         *metric
	unattributedProcesses                             *metric
	podDaemon                                         *metric
	fault, podFault, xids, podXids                    *metric
	eccErrors, nvlinksUp, nvlinkRecoveries            *metric
	nicReceived, nicSent, nicReceiveRate, nicSendRate *metric
	problem, buildInfo, driverInfo                    *metric
	readErrors                                        *prometheus.CounterVec
}

func newMetrics(node string, processLabels bool) metrics {
	device := []string{"gpu", "uuid", "mig_instance"}
	container := []string{"namespace", "pod", "container", "gpu", "uuid", "mig_instance"}
	podGPU := []string{"namespace", "pod", "gpu", "uuid"}
	nic := []string{"namespace", "pod", "nic", "role", "stack"}
	consumer := container
	if processLabels {
		consumer = append(consumer, "pid", "process_name")
	}
	return metrics{
		podMemory:        newGauge("gpu_pod_memory_used_bytes", "GPU memory that a container's processes hold on one device. It has pid and process_name only with --process-labels.", consumer...),
		podSMUtilization: newGauge("gpu_pod_sm_utilization_ratio", "SM utilisation by a container's processes, from 0 to 1. Absent without a sample from the last 5 seconds, as for an idle process or under MIG.", container...),
		podRequests:      newGauge("gpu_pod_requested_gpus", "GPUs, time slices or MIG devices that a pod on this node holds, used or not. The resource is nvidia.com/gpu, gpu.shared or mig-*, or for a claim gpu.nvidia.com or mig.nvidia.com.", "namespace", "pod", "resource"),
		podDaemon:        newGauge("gpu_pod_daemon_info", "The container that receives for TCPX or TCPXO, and may hold GPU memory while its pod is idle. Always 1.", "namespace", "pod", "container"),

		nicReceived:    newCounter("gpu_pod_nic_receive_bytes_total", "Bytes received by a pod's NIC, whose role is gpu or primary.", nic...),
		nicSent:        newCounter("gpu_pod_nic_transmit_bytes_total", "Bytes sent by a pod's NIC, whose role is gpu or primary.", nic...),
		nicReceiveRate: newGauge("gpu_pod_nic_receive_bytes_per_second", "The rate between the last two samples, for a reader that keeps no history.", nic...),
		nicSendRate:    newGauge("gpu_pod_nic_transmit_bytes_per_second", "The rate between the last two samples, for a reader that keeps no history.", nic...),

		fault:            newGauge("gpu_device_fault", "1 while the GPU has the fault. Absent where it cannot tell.", "gpu", "uuid", "fault"),
		podFault:         newGauge("gpu_pod_device_fault", "A fault of a GPU that the pod is on, or was on when it began. Always 1.", append(podGPU, "fault")...),
		xids:             newCounter("gpu_device_xid_errors_total", "Xid errors since the exporter started, with those that a program causes.", "gpu", "uuid", "xid"),
		podXids:          newCounter("gpu_pod_xid_errors_total", "Xid errors while the pod was on the GPU, or on the MIG instance that they name. A series goes an hour after its last.", append(podGPU, "xid")...),
		eccErrors:        newCounter("gpu_device_uncorrected_ecc_errors_total", "Memory errors that could not be corrected, since the driver was loaded.", "gpu", "uuid"),
		nvlinksUp:        newGauge("gpu_device_nvlinks_up", "NVLinks that are active or asleep. Absent under MIG.", "gpu", "uuid"),
		nvlinkRecoveries: newCounter("gpu_device_nvlink_recoveries_total", "Times that any of the GPU's NVLinks had to recover from errors.", "gpu", "uuid"),

		up:          newGauge("gpu_device_up", "1 if the GPU's memory and processes could be read. It can still have a fault.", "gpu", "uuid"),
		info:        newGauge("gpu_device_info", "The GPU's model. Always 1.", "gpu", "uuid", "model"),
		utilization: newGauge("gpu_device_utilization_ratio", "Share of the driver's last sample period in which a kernel ran, from 0 to 1. Absent under MIG.", "gpu", "uuid"),

		total:        newGauge("gpu_device_memory_total_bytes", "Memory of a GPU, or of one MIG instance.", device...),
		used:         newGauge("gpu_device_memory_used_bytes", "Memory in use: the sum of containers, host and unattributed.", device...),
		reserved:     newGauge("gpu_device_memory_reserved_bytes", "Memory that the driver and firmware set aside. It is not part of used, except with an old driver.", device...),
		host:         newGauge("gpu_device_memory_host_bytes", "Memory held by processes outside any pod.", device...),
		unattributed: newGauge("gpu_device_memory_unattributed_bytes", "Memory in use that neither a container nor the host is known to hold.", device...),

		unattributedProcesses: newGauge("gpu_device_unattributed_processes", "Processes whose owner or memory is unknown.", device...),

		problem:    newGauge("gpu_exporter_problem", "1 while the exporter has the problem. Its log says what to do.", "problem"),
		buildInfo:  newGauge("gpu_exporter_build_info", "The exporter's version. Always 1.", "version"),
		driverInfo: newGauge("gpu_exporter_driver_info", "The driver in use. Always 1.", "version", "library"),
		readErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gpu_exporter_read_errors_total", Help: "Values that were left out of a scrape because they could not be read.", ConstLabels: prometheus.Labels{"node": node},
		}, []string{"gpu", "value", "reason"}),
	}
}
