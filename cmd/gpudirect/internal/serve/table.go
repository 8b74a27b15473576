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
	path, namespace      string
	current              atomic.Pointer[machineconfig.Table]
	lastRead, lastParsed reading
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
	f.lastRead = f.read()
	return f, f.parseLastRead()
}

func (f *tableFile) read() (r reading) {
	if f.path != "" {
		r.data, r.err = machineconfig.ReadFile(f.path)
	}
	return r
}

func (f *tableFile) parseLastRead() error {
	if f.lastParsed = f.lastRead; f.lastRead.err != nil {
		return f.lastRead.err
	}
	table, err := machineconfig.Parse(f.path, f.lastRead.data)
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
		before := f.lastRead
		if f.lastRead = f.read(); !f.lastRead.equals(before) || f.lastRead.equals(f.lastParsed) {
			return
		}
		if err := f.parseLastRead(); err != nil {
			valid.Set(0)
			log.Error(err, "The machine table is bad, so the last good one stays in force; correct it, since a replica that starts now will fail")
			return
		}
		valid.Set(1)
		log.Info("Loaded a new machine table", "machines", len(f.current.Load().Machines))
	}, time.Second)
}
