package main

import (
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

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke/emulator"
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
	c, err := chooseCluster()
	if err != nil {
		return err
	}
	c.Dir, c.Progress, c.Exporter, c.Cloud = dir, progress, true, emulator.Options{OperationTime: time.Second}
	s, err := sandbox.Start(ctx, c.Options)
	if err != nil {
		return err
	}
	defer s.Stop()
	if err := c.prepare(ctx, s); err != nil {
		return err
	}
	ready := fmt.Sprintf(`
The sandbox is running, with %s and simulated GPUs. Try:

  export KUBECONFIG=%s PATH=%s:%s:$PATH
  %s

Metrics are at %s, and logs in %s/logs. Stop it with: make sandbox-down
`, c.summary, s.Kubeconfig(), filepath.Join(filepath.Dir(dir), "bin"), filepath.Join(filepath.Dir(dir), ".tools", "bin"),
		strings.Join(c.suggestions, "\n  "), s.Server.MetricsURL(), stateDir)
	if err := errors.Join(os.WriteFile(readyFile, []byte(ready), 0o600), progress.Close()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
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
