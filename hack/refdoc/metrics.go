package main

import (
	"os"
	"strings"

	"github.com/gpudirect/gpudirect/hack/internal/source"
)

const metricsIntroduction = "Both programs serve Prometheus metrics at `/metrics`. [Running it](../operating.md#health-metrics-and-logs) and\n" +
	"[the exporter's page](../exporter.md#metrics) show how to query them, and what to alert on."

func writeMetrics(p *page) error {
	metrics, err := source.Metrics(os.DirFS("."))
	if err != nil {
		return err
	}
	p.start("Metrics", "the metrics' definitions", metricsIntroduction)
	for _, program := range []struct{ name, prefix, note string }{
		{"gpudirect serve", "gpudirect_", "It also has controller-runtime's and Go's own series. Those about pools, gates and Google Cloud come only from the leader."},
		{"gpudirect-exporter", "gpu_", "The label `gpu` is the GPU's index, and `uuid` is that of the physical GPU."},
	} {
		p.section(program.name, program.note)
		p.table("Metric", "Type", "Labels", "Meaning")
		for _, m := range metrics {
			if strings.HasPrefix(m.Name, program.prefix) {
				p.row(quoted(m.Name), m.Type, quoted(m.Labels...), m.Help)
			}
		}
	}
	return nil
}
