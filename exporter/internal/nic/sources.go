package nic

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

const (
	// staleAfter is six of the TCPXO daemon's periods. A number that has stopped would pass for an idle NIC.
	staleAfter = time.Minute
	// rdmaWord is the unit of an RDMA port's data counters, in bytes: Linux's sysfs-class-infiniband.
	rdmaWord = 4
	// maxFileSize has room for two counters.
	maxFileSize = 64
)

// gpuNICs are the names that each stack's plugin is told to use. RDMA NICs can have any name.
var gpuNICs = map[pods.Stack]*regexp.Regexp{
	pods.TCPX:  regexp.MustCompile(`^eth[1-4]$`),
	pods.TCPXO: regexp.MustCompile(`^eth[1-8]$`),
}

// sample is a NIC's counters at one time, or why there are none.
type sample struct {
	Bytes[uint64]
	at  time.Time
	err error
}

// source is the way to one pod's counters.
type source struct {
	pods.Network
	podRoot  *os.Root
	hostRoot string
}

// read returns the samples by NIC. process is the directory in /proc of one of the pod's processes.
func read(network pods.Network, process, hostRoot string, now time.Time) (map[string]sample, error) {
	devices, err := netDevices(process)
	if err != nil {
		return nil, err
	}
	s := source{Network: network, hostRoot: hostRoot}
	if s.Stack != pods.TCPX {
		if s.podRoot, err = os.OpenRoot(filepath.Join(process, "root")); err != nil {
			return nil, err
		}
		defer s.podRoot.Close()
	}
	samples := map[string]sample{}
	for name, device := range devices {
		kernel := sample{Bytes: Bytes[uint64]{device.RxBytes, device.TxBytes}, at: now}
		switch pattern := gpuNICs[s.Stack]; {
		case name == s.Primary:
			samples[name] = kernel
		case pattern == nil:
			if port, ok := s.readRDMA(name, now); ok {
				samples[name] = port
			}
		case !pattern.MatchString(name):
		case s.Stack == pods.TCPX:
			samples[name] = kernel
		case s.StatsDirectory != "":
			// TCPXO's traffic passes the kernel by, so the kernel's counters would be a false zero.
			samples[name] = s.readDaemonStats(name, now)
		}
	}
	return samples, nil
}

func netDevices(process string) (procfs.NetDev, error) {
	dir, err := procfs.NewFS(process)
	if err != nil {
		return nil, err
	}
	return dir.NetDev()
}

// readDaemonStats reads the "RX,TX" that the daemon replaces every 10 seconds: LogPeriodicStats in
// google/nccl-plugin-gpudirect-tcpxo.
func (s source) readDaemonStats(name string, now time.Time) sample {
	text, modified, err := readFile(s.podRoot, path.Join(".", s.StatsDirectory, name+"_stats"))
	if err != nil {
		return sample{err: err}
	} else if now.Sub(modified) > staleAfter {
		return sample{err: gpu.Stale}
	}
	received, sent, _ := strings.Cut(text, ",")
	return parse(received, sent, 1, modified)
}

// readRDMA is not ok for a NIC that has no RDMA port. Only the pod's /sys knows the NIC's PCI address. The port
// is in the node's /sys when RDMA devices are shared, and in the pod's when they are exclusive.
func (s source) readRDMA(name string, now time.Time) (port sample, ok bool) {
	device, err := s.podRoot.Readlink(path.Join("sys/class/net", name, "device"))
	if err != nil {
		return sample{}, false
	}
	dir := path.Join("sys/bus/pci/devices", path.Base(device), "infiniband")
	devices, err := os.OpenRoot(filepath.Join(s.hostRoot, dir))
	if err == nil {
		if port, ok = readPort(devices, now); ok && port.err == nil {
			return port, true
		}
	}
	if devices, err = s.podRoot.OpenRoot(dir); err != nil {
		return port, ok // Any other kind of NIC has no such directory.
	}
	return readPort(devices, now)
}

// readPort reads the RDMA device in a directory, if it has one, and closes the directory.
func readPort(devices *os.Root, now time.Time) (_ sample, ok bool) {
	defer devices.Close()
	entries, _ := fs.ReadDir(devices.FS(), ".")
	if len(entries) == 0 {
		return sample{}, false
	}
	counters, err := devices.OpenRoot(path.Join(entries[0].Name(), "ports/1/counters"))
	if err != nil {
		return sample{err: err}, true
	}
	defer counters.Close()
	received, _, errReceived := readFile(counters, "port_rcv_data")
	sent, _, errSent := readFile(counters, "port_xmit_data")
	if err := cmp.Or(errReceived, errSent); err != nil {
		return sample{err: err}, true
	}
	return parse(received, sent, rdmaWord, now), true
}

// readFile is wary, since a pod owns its files and we are root. No link leads out, and no pipe or device is read.
func readFile(root *os.Root, name string) (text string, modified time.Time, _ error) {
	info, err := root.Lstat(name)
	if err != nil {
		return "", modified, err
	} else if !info.Mode().IsRegular() {
		return "", modified, gpu.Impossible
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", modified, err
	}
	defer file.Close()
	// The daemon may have replaced it since.
	if info, err = file.Stat(); err != nil {
		return "", modified, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	return string(content), info.ModTime(), err
}

func parse(received, sent string, unit uint64, at time.Time) sample {
	rx, errReceived := strconv.ParseUint(strings.TrimSpace(received), 10, 64)
	tx, errSent := strconv.ParseUint(strings.TrimSpace(sent), 10, 64)
	if errReceived != nil || errSent != nil {
		return sample{err: gpu.Impossible}
	}
	return sample{Bytes: Bytes[uint64]{rx * unit, tx * unit}, at: at}
}

func reason(err error) gpu.Reason {
	switch known, ok := errors.AsType[gpu.Reason](err); {
	case ok:
		return known
	case errors.Is(err, fs.ErrNotExist):
		return gpu.NotFound
	case errors.Is(err, fs.ErrPermission):
		return gpu.NoPermission
	}
	return gpu.Unknown
}
