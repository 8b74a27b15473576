package provision

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// metrics reads pools and pods at scrape time, so a deleted pool leaves no series behind.
type metrics struct {
	cache         client.Reader
	condition     *prometheus.Desc
	gatedPods     *prometheus.Desc
	cloudRequests *prometheus.CounterVec
	gatesLifted   prometheus.Counter
}

func newMetrics(cache client.Reader) *metrics {
	return &metrics{
		cache:     cache,
		condition: prometheus.NewDesc("gpudirect_pool_condition", "1 if a GPUPool's condition is True, and otherwise 0.", []string{"pool", "condition", "reason"}, nil),
		gatedPods: prometheus.NewDesc("gpudirect_gated_pods", "Pods that wait for a GPUPool.", []string{"pool"}, nil),
		cloudRequests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gpudirect_cloud_requests_total", Help: "Requests to Google Cloud, by method and by OK or the kind of error.",
		}, []string{"method", "outcome"}),
		gatesLifted: prometheus.NewCounter(prometheus.CounterOpts{Name: "gpudirect_gates_lifted_total", Help: "Pods released from our scheduling gate."}),
	}
}

func (m *metrics) observeRequest(method string, err error) {
	m.cloudRequests.WithLabelValues(method, cmp.Or(string(cloud.ClassOf(err)), "OK")).Inc()
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.condition
	out <- m.gatedPods
	m.cloudRequests.Describe(out)
	m.gatesLifted.Describe(out)
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.cloudRequests.Collect(out)
	m.gatesLifted.Collect(out)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var pools v1alpha1.GPUPoolList
	// Until the caches have started, the series are left out.
	waiting, err := listGatedPods(ctx, m.cache, client.HasLabels{v1alpha1.WaitingForLabel})
	if err != nil || m.cache.List(ctx, &pools) != nil {
		return
	}
	gated := map[string]int{}
	for _, pool := range pools.Items {
		gated[pool.Name] = 0
		for _, c := range pool.Status.Conditions {
			value := 0.0
			if c.Status == metav1.ConditionTrue {
				value = 1
			}
			out <- prometheus.MustNewConstMetric(m.condition, prometheus.GaugeValue, value, pool.Name, c.Type, c.Reason)
		}
	}
	// A pod whose gate cannot be lifted outlasts its pool.
	for i := range waiting {
		gated[waiting[i].Labels[v1alpha1.WaitingForLabel]]++
	}
	for pool, count := range gated {
		out <- prometheus.MustNewConstMetric(m.gatedPods, prometheus.GaugeValue, float64(count), pool)
	}
}
