package serve

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// tableFile keeps the last good machine table of a file that may change. It polls, which sees a kubelet's swap of
// symbolic links as surely as an editor's save.
type tableFile struct {
	path, namespace string
	current         atomic.Pointer[machineconfig.Table]
	// seen is the last reading, and judged is the last that was parsed.
	seen, judged reading
}

type reading struct {
	data []byte
	err  error
}

func (r reading) equals(other reading) bool {
	return bytes.Equal(r.data, other.data) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

func openTable(path, namespace string) (*tableFile, error) {
	f := &tableFile{path: path, namespace: namespace}
	f.seen = f.read()
	return f, f.judge()
}

func (f *tableFile) read() (r reading) {
	if f.path != "" {
		r.data, r.err = machineconfig.ReadFile(f.path)
	}
	return r
}

func (f *tableFile) judge() error {
	if f.judged = f.seen; f.seen.err != nil {
		return f.seen.err
	}
	table, err := machineconfig.Parse(f.path, f.seen.data)
	if err == nil {
		facts.FollowOwnInstallers(table, f.namespace)
		f.current.Store(table)
	}
	return err
}

func (f *tableFile) follow(ctx context.Context, log logr.Logger, registry prometheus.Registerer) {
	valid := promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "gpudirect_machine_table_valid",
		Help: "1 if the machine table in force is the file's, and 0 while the file is bad and an earlier table is in force.",
	})
	valid.Set(1)
	wait.UntilWithContext(ctx, func(context.Context) {
		// Half a file can be a valid table, so a change counts only once it has held for a whole period.
		before := f.seen
		if f.seen = f.read(); !f.seen.equals(before) || f.seen.equals(f.judged) {
			return
		}
		if err := f.judge(); err != nil {
			valid.Set(0)
			log.Error(err, "The machine table is bad, so the last good one stays in force; correct it, since a replica that starts now will fail")
			return
		}
		valid.Set(1)
		log.Info("Loaded a new machine table", "machines", len(f.current.Load().Machines))
	}, time.Second)
}
