package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/internal/text"
)

// The files below are relative to the top of the checkout, where make runs.
const (
	stateDir = ".sandbox"
	// pidFile is locked for as long as the sandbox runs, so a stale process ID is never signalled.
	pidFile   = stateDir + "/pid"
	readyFile = stateDir + "/ready"
	// progressFD is the pipe on which `run` reports to `up`.
	progressFD = 3
)

// up starts `sandbox run` in the background, and relays its progress until it is ready.
func up(ctx context.Context) error {
	if _, running := runningPID(); !running {
		if err := launch(ctx); err != nil {
			return err
		}
	} else if os.Getenv("NODES")+os.Getenv("CLASSES") != "" {
		return errors.New("a sandbox is running, and NODES and CLASSES count only for a new one; run `make sandbox-down` first")
	}
	ready, err := os.ReadFile(readyFile)
	if err != nil {
		return fmt.Errorf("the sandbox did not start; its logs are in %s/logs", stateDir)
	}
	_, err = os.Stdout.Write(ready)
	return err
}

func launch(ctx context.Context) error {
	if err := errors.Join(os.RemoveAll(stateDir), os.MkdirAll(stateDir+"/logs", 0o700)); err != nil {
		return err
	}
	log, err := os.Create(stateDir + "/logs/sandbox.log")
	if err != nil {
		return err
	}
	defer log.Close()
	progress, progressWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := exec.Command(os.Args[0], "run")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{progressWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), progressWriter.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	_, err = io.Copy(os.Stdout, progress)
	return err
}

// run holds the sandbox until it is told to stop.
func run(ctx context.Context) (err error) {
	syscall.CloseOnExec(progressFD)
	progress := os.NewFile(progressFD, "progress")
	defer func() {
		if err != nil {
			fmt.Fprintln(progress, err)
		}
	}()
	lock, err := os.Create(pidFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	fmt.Fprint(lock, os.Getpid())

	dir, err := filepath.Abs(stateDir)
	if err != nil {
		return err
	}
	networks := []string{"vpc1", "vpc2", "vpc3", "vpc4", "vpc5", "vpc6", "vpc7", "vpc8"}
	nodes, err := megaNodes(networks)
	if err != nil {
		return err
	}
	withClasses, err := strconv.ParseBool(cmp.Or(os.Getenv("CLASSES"), "false"))
	if err != nil {
		return errors.New("CLASSES must be true or false")
	}
	s, err := sandbox.Start(ctx, sandbox.Options{
		Dir:      dir,
		Progress: progress,
		Exporter: true,
		Nodes:    nodes,
		Networks: networks,
		Cloud:    emulator.Options{OperationTime: time.Second},
		Objects:  []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()},
	})
	if err != nil {
		return err
	}
	defer s.Stop()
	if withClasses {
		fmt.Fprintln(progress, "Adding the ComputeClass API, and two A4 nodes of the class a4-rdma")
		if err := s.PrepareForExampleClass(ctx); err != nil {
			return err
		}
	}
	if _, err := s.AwaitTop(ctx, func(table string) bool { return strings.Contains(table, "mega-0") }); err != nil {
		return err
	}
	ready := fmt.Sprintf(`
The sandbox is running, with %s and simulated GPUs. Try:

  export KUBECONFIG=%s PATH=%s:%s:$PATH
  kubectl create -f manifests/examples/job.yaml
  kubectl get pods -o wide
  kubectl create -f manifests/examples/gpu-pods.yaml
  gpudirect top --watch

Metrics are at %s, and logs in %s/logs. Stop it with: make sandbox-down
`, text.Count(len(nodes), "simulated A3 Mega node"), s.Kubeconfig(), filepath.Join(filepath.Dir(dir), "bin"), filepath.Join(filepath.Dir(dir), ".tools", "bin"), s.Server.MetricsURL(), stateDir)
	if err := errors.Join(os.WriteFile(readyFile, []byte(ready), 0o600), progress.Close()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// megaNodes returns as many as `make sandbox NODES=8` asks for, or one.
func megaNodes(networks []string) (nodes []*corev1.Node, _ error) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("NODES"), "1"))
	if err != nil || count < 1 || count > 32 {
		return nil, errors.New("NODES must be a number from 1 to 32")
	}
	for i := range count {
		nodes = append(nodes, sim.GKENode(fmt.Sprint("mega-", i), "a3-megagpu-8g", "mega", networks...))
	}
	return nodes, nil
}

func down(ctx context.Context) error {
	pid, running := runningPID()
	if !running {
		fmt.Println("No sandbox is running.")
		return os.RemoveAll(stateDir)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	err := sandbox.Await(ctx, "the sandbox to stop", func(context.Context) error {
		if _, running := runningPID(); running {
			return fmt.Errorf("process %d is still running", pid)
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Println("The sandbox has stopped.")
	return os.RemoveAll(stateDir)
}

func runningPID() (pid int, running bool) {
	file, err := os.Open(pidFile)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return 0, false
	}
	text, _ := io.ReadAll(file)
	pid, err = strconv.Atoi(string(text))
	return pid, err == nil && pid > 1
}
