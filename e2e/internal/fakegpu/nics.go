package fakegpu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Bytes are a NIC's counters.
type Bytes struct{ Received, Sent uint64 }

// SetNetDevices sets what the kernel says of the NICs in a process's network namespace.
func (m *Machine) SetNetDevices(pid int, nics map[string]Bytes) error {
	text := []byte("Inter-|   Receive |  Transmit\n face |bytes packets errs drop fifo frame compressed multicast|bytes packets errs drop fifo colls carrier compressed\n")
	for name, bytes := range nics {
		text = fmt.Appendf(text, "%6s: %d 1 0 0 0 0 0 0 %d 1 0 0 0 0 0 0\n", name, bytes.Received, bytes.Sent)
	}
	return errors.Join(os.MkdirAll(m.ProcessPath(pid, "root"), 0o700), replace(m.ProcessPath(pid, "net/dev"), text))
}

// SetDaemonStats writes a NIC's file as the TCPXO daemon does, in a directory of its container.
func (m *Machine) SetDaemonStats(pid int, directory, nic string, bytes Bytes) error {
	return replace(m.ProcessPath(pid, filepath.Join("root", directory, nic+"_stats")), fmt.Appendf(nil, "%d,%d", bytes.Received, bytes.Sent))
}

// RDMAPort is the RDMA side of a NIC that a pod has.
type RDMAPort struct {
	NIC, PCIAddress string
	// Exclusive puts the port in the pod's /sys, and not in the node's.
	Exclusive bool
	Bytes
}

// SetRDMAPort gives a NIC of a process its PCI address, and that device its counters, which are in words of 4 bytes.
func (m *Machine) SetRDMAPort(pid int, port RDMAPort) error {
	podSys, sys := m.ProcessPath(pid, "root/sys"), filepath.Join(m.Root, "sys")
	if port.Exclusive {
		sys = podSys
	}
	// As in the kernel's, the devices are in one tree, and classes and buses link to it.
	device := filepath.Join("devices/pci0000:00", port.PCIAddress)
	nic, counters := filepath.Join(device, "net", port.NIC), filepath.Join(sys, device, "infiniband/mlx5_0/ports/1/counters")
	return errors.Join(
		link(filepath.Join(podSys, "class/net", port.NIC), "../../"+nic),
		link(filepath.Join(podSys, nic, "device"), "../../../"+port.PCIAddress),
		link(filepath.Join(sys, "bus/pci/devices", port.PCIAddress), "../../../"+device),
		replace(counters+"/port_rcv_data", fmt.Appendln(nil, port.Received/4)),
		replace(counters+"/port_xmit_data", fmt.Appendln(nil, port.Sent/4)),
	)
}

func link(path, target string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(target, path+".new"), os.Rename(path+".new", path))
}
