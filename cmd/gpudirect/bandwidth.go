package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	show "github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/report"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/internal/version"
	"github.com/gpudirect/gpudirect/machineconfig"
)

type bandwidthCommand struct {
	cluster clusterFlags
	format  outputFormat
	opts    bandwidth.Options

	machine, tablePath, logPath, reportPath, logDir string
	timeout                                         time.Duration
	yes, dryRun, label                              bool
}

func newBandwidthCommand() *cobra.Command {
	var c bandwidthCommand
	cmd := &cobra.Command{
		Use:   "bandwidth",
		Short: "Measure the GPU fabric, and find a slow node",
		Long: `Measure the GPU fabric with nccl-tests, on pods that the webhook wires as it would your job's.

It tests one pair of nodes, or with --all every free node. It asks before it may make a pool
grow, and deletes all that it creates. With --from-log it starts nothing, and judges the output
of a test that ran elsewhere or names the known failures in a job's log.

The exit status is 0 for a pass, 1 for a failure, and 2 if it cannot tell.`,
		Example: `  gpudirect bandwidth --report first-run.md
  gpudirect bandwidth --all --pool mega
  gpudirect bandwidth --machine-type a4 --queue training -n team --yes -o json
  kubectl logs train-0 | gpudirect bandwidth --from-log -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := c.run(cmd, args)
			if err != nil {
				return exitError{exitUnchecked, err}
			}
			return exitWith(status == nccl.Failed, status == nccl.Unknown)
		},
	}
	exitUncheckedOnBadUsage(cmd)
	c.cluster.addFlags(cmd)
	c.format.addFlag(cmd)
	addMachineTableFlag(cmd, &c.tablePath)
	flags := cmd.Flags()
	flags.StringVar(&c.logPath, "from-log", "", "judge this `file`, or - for standard input")
	flags.StringVar(&c.machine, "machine-type", "", "test nodes of this `machine`, or hold a log to its floor")
	flags.IntVar(&c.opts.Floor, "floor", 0, "least bus bandwidth that passes, in `GB/s` (default: the machine's)")
	flags.StringVar(&c.opts.Pool, "pool", "", "test nodes of this GPUPool or node `pool`")
	flags.StringVar(&c.opts.Class, "class", "", "test nodes of this GKE compute `class`")
	flags.StringSliceVar(&c.opts.Nodes, "nodes", nil, "test the nodes with these `names`")
	flags.BoolVar(&c.opts.All, "all", false, "test every free node, and name the bad ones")
	flags.StringSliceVar(&c.opts.Tolerate, "tolerate", nil, "also use nodes that have taints with these `keys`")
	flags.StringVarP(&c.opts.Namespace, "namespace", "n", "", "`namespace` to run in (default: the context's)")
	flags.StringVar(&c.opts.Queue, "queue", "", "submit the test to this Kueue `LocalQueue`")
	flags.StringVar(&c.opts.Image, "image", "", "`image` with nccl-tests (default: Google's for the machine)")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Minute, "limit for each round of tests, with its wait for a queue, nodes and images")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask before a pool may grow")
	flags.BoolVar(&c.dryRun, "dry-run", false, "only say what would be started")
	flags.BoolVar(&c.label, "label", false, "label each node gpudirect.dev/bandwidth=passed or failed")
	flags.StringVar(&c.reportPath, "report", "", "write a page of Markdown to this `file`, with what the run showed of gpudirect's assumptions")
	flags.StringVar(&c.logDir, "save-logs", "", "keep the pods' logs in this `directory`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("machine-type", completeMachines(&c.tablePath)))
	return cmd
}

func (c *bandwidthCommand) run(cmd *cobra.Command, args []string) (nccl.Status, error) {
	flags := cmd.Flags()
	switch {
	case len(args) > 0:
		return "", fmt.Errorf("%s is not a flag; give a log with --from-log, or nodes with --nodes a,b", text.Quote(args[0]))
	case c.timeout <= 0 || c.opts.Floor < 0:
		return "", errors.New("--timeout and --floor must be above zero")
	case c.opts.All && flags.Changed("nodes"):
		return "", errors.New("pass --all or --nodes, and not both")
	case flags.Changed("nodes") && len(c.opts.Nodes) == 0:
		return "", errors.New("--nodes names no node")
	case c.dryRun && (c.label || c.reportPath != "" || c.logDir != ""):
		return "", errors.New("--dry-run runs no test, so leave out --label, --report and --save-logs")
	case !flags.Changed("from-log"):
		return c.measure(cmd)
	}
	for _, name := range []string{"pool", "class", "nodes", "all", "tolerate", "queue", "image", "dry-run", "label", "report", "save-logs"} {
		if flags.Changed(name) {
			return "", fmt.Errorf("--from-log runs no test, so leave out --%s", name)
		}
	}
	return c.judgeLog(cmd)
}

// chosenMachine is nil with no --machine-type.
func (c *bandwidthCommand) chosenMachine(table *machineconfig.Table) (*machineconfig.Machine, error) {
	if c.machine == "" {
		return nil, nil
	}
	m, err := table.Machine(c.machine)
	if err == nil && m.Stack == "" {
		err = fmt.Errorf("%s has no GPUDirect to test; choose a machine that has a stack in `gpudirect machines`", m.Name)
	}
	return m, err
}

func (c *bandwidthCommand) judgeLog(cmd *cobra.Command) (_ nccl.Status, err error) {
	criteria := nccl.Criteria{Floor: c.opts.Floor}
	if criteria.Table, err = machineconfig.Load(c.tablePath); err != nil {
		return "", err
	}
	if criteria.Machine, err = c.chosenMachine(criteria.Table); err != nil {
		return "", err
	}
	from := cmd.InOrStdin()
	if c.logPath != "-" {
		file, err := os.Open(c.logPath)
		if err != nil {
			return "", fmt.Errorf("--from-log: %w", err)
		}
		defer file.Close()
		from = file
	}
	log, err := nccl.Read(from)
	if err != nil {
		return "", fmt.Errorf("--from-log: %w", err)
	}
	v := log.Judge(criteria)
	return v.Status, c.format.print(cmd.OutOrStdout(), show.Verdict{Verdict: v})
}

func (c *bandwidthCommand) connect(cmd *cobra.Command) (_ *bandwidth.Tester, err error) {
	t := &bandwidth.Tester{Options: c.opts}
	if t.Cluster, t.Namespace, err = c.cluster.read(cmd.Context(), t.Namespace); err != nil {
		return nil, err
	}
	t.Launcher = &launch.Launcher{Connection: t.Cluster.Connection, Timeout: c.timeout, Progress: progressTo(cmd.ErrOrStderr())}
	if c.tablePath != "" {
		t.Table, err = machineconfig.Load(c.tablePath)
	} else {
		var unread error
		if t.Table, unread, err = t.Cluster.TableOrBuiltIn(cmd.Context()); unread != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning: using the built-in images and floors:", unread)
		}
	}
	if err != nil {
		return nil, err
	}
	t.Machine, err = c.chosenMachine(t.Table)
	return t, err
}

func (c *bandwidthCommand) measure(cmd *cobra.Command) (nccl.Status, error) {
	t, err := c.connect(cmd)
	if err != nil {
		return "", err
	}
	// A path that cannot be written should show before the GPUs are taken.
	if c.logDir != "" {
		err = os.MkdirAll(c.logDir, 0o755)
	}
	if c.reportPath != "" && err == nil {
		err = os.WriteFile(c.reportPath, nil, 0o644)
	}
	if err != nil {
		return "", err
	}
	result := &bandwidth.Result{Status: nccl.Unknown, Plan: &bandwidth.Plan{}}
	plan, err := t.Plan(cmd.Context())
	if err == nil && c.dryRun {
		return nccl.Passed, c.format.print(cmd.OutOrStdout(), show.Plan{Plan: plan})
	} else if err == nil {
		result.Plan, err = plan, c.confirmPlan(cmd, plan)
	}
	if err == nil {
		result, err = runUntilInterrupted(cmd, t, plan)
		fmt.Fprintln(cmd.ErrOrStderr())
		err = errors.Join(err, c.format.print(cmd.OutOrStdout(), show.Result{Result: result}))
	}
	return result.Status, errors.Join(err, c.saveResult(cmd.Context(), t, result, err))
}

// confirmPlan says what will start, and gets consent if that may cost new nodes.
func (c *bandwidthCommand) confirmPlan(cmd *cobra.Command, plan *bandwidth.Plan) error {
	if err := new(outputFormat).print(cmd.ErrOrStderr(), show.Plan{Plan: plan}); err != nil || c.yes || !plan.MayScaleUp() {
		return err
	}
	if in, ok := cmd.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
		return errors.New("this may add two GPU nodes, and there is no terminal to ask on; pass --yes to allow it")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "This may add two GPU nodes, which you pay for until the autoscaler removes them. Go on? [y/N] ")
	if answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n'); !slices.Contains([]string{"y", "yes"}, text.Normalize(answer)) {
		return errors.New("nothing was started")
	}
	return nil
}

// runUntilInterrupted cleans up after a first signal, and lets a second end the program at once.
func runUntilInterrupted(cmd *cobra.Command, t *bandwidth.Tester, plan *bandwidth.Plan) (*bandwidth.Result, error) {
	// A reader that goes away must not end the program before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer context.AfterFunc(ctx, func() {
		stop()
		t.Launcher.Progress("Interrupted", "cleaning up")
	})()
	return t.Run(ctx, plan)
}

func (c *bandwidthCommand) saveResult(ctx context.Context, t *bandwidth.Tester, result *bandwidth.Result, runErr error) error {
	var errs []error
	if c.label {
		errs = append(errs, t.Label(ctx, result))
	}
	if c.logDir != "" {
		errs = append(errs, result.SaveLogs(c.logDir))
	}
	if c.reportPath != "" {
		page := show.Page{
			Time: time.Now(), Version: version.Describe(), Kubernetes: t.Cluster.Version, APIServer: t.Cluster.Host,
			Assumptions: t.Evaluate(ctx, result, runErr), Result: result, RunErr: runErr,
		}
		errs = append(errs, os.WriteFile(c.reportPath, []byte(page.Markdown()), 0o644))
	}
	return errors.Join(errs...)
}

func progressTo(w io.Writer) func(subject, state string) {
	var mu sync.Mutex
	start := time.Now()
	return func(subject, state string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintf(w, "%6s  %s: %s\n", time.Since(start).Round(time.Second), subject, state)
	}
}
