package exporter

import (
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// metric describes one. Its series also have the label node.
type metric struct {
	name, help string
	kind       dto.MetricType
	labels     []string
}

func newGauge(name, help string, labels ...string) *metric {
	return &metric{name, help, dto.MetricType_GAUGE, append(slices.Clip(labels), "node")}
}

func newCounter(name, help string, labels ...string) *metric {
	return &metric{name, help, dto.MetricType_COUNTER, append(slices.Clip(labels), "node")}
}

// scrape gathers the series of one. It stands in for a registry and constant metrics, with which a scrape costs a
// third more and misses its goal. The caller gives each series once, and label values in valid UTF-8.
type scrape struct {
	node     string
	families map[*metric]*dto.MetricFamily
}

// put takes a value for each of the metric's labels, and leaves out those that are empty.
func (s *scrape) put(m *metric, value float64, labels ...string) {
	family := s.families[m]
	if family == nil {
		family = &dto.MetricFamily{Name: &m.name, Help: &m.help, Type: &m.kind}
		s.families[m] = family
	}
	pairs := make([]dto.LabelPair, len(m.labels))
	series := &dto.Metric{Label: make([]*dto.LabelPair, 0, len(pairs))}
	if m.kind == dto.MetricType_COUNTER {
		series.Counter = &dto.Counter{Value: &value}
	} else {
		series.Gauge = &dto.Gauge{Value: &value}
	}
	for i := range pairs {
		pairs[i].Name, pairs[i].Value = &m.labels[i], &s.node
		if i < len(labels) {
			pairs[i].Value = &labels[i]
		}
		if *pairs[i].Value != "" {
			series.Label = append(series.Label, &pairs[i])
		}
	}
	family.Metric = append(family.Metric, series)
}

func (s *scrape) putBool(m *metric, value bool, labels ...string) {
	if value {
		s.put(m, 1, labels...)
	} else {
		s.put(m, 0, labels...)
	}
}

// putKnown leaves out a value that could not be read.
func putKnown[T uint64 | float64 | int](s *scrape, m *metric, value *T, labels ...string) {
	if value != nil {
		s.put(m, float64(*value), labels...)
	}
}

// sorted returns the families with the others, in an order that is the same for each scrape.
func (s *scrape) sorted(others []*dto.MetricFamily) []*dto.MetricFamily {
	families := slices.AppendSeq(others, maps.Values(s.families))
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	for _, family := range families {
		slices.SortFunc(family.Metric, func(a, b *dto.Metric) int {
			return slices.CompareFunc(a.Label, b.Label, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetValue(), b.GetValue()) })
		})
	}
	return families
}
