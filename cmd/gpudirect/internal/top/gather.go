// Package top gathers what each node's exporter says into one report.
package top

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	exporterSelector = "app.kubernetes.io/name=gpudirect,app.kubernetes.io/component=exporter"
	defaultPort      = 9401
	// parallelism stays within the streams that an API server allows on one connection.
	parallelism = 64
	// sampleGap is the least time that an exporter takes a rate over.
	sampleGap = time.Second
)

// Options are the flags of `gpudirect top`.
type Options struct {
	Namespaces        []string
	ExporterNamespace string
	Timeout           time.Duration
}

// Gather asks every exporter through the API server's proxy. It fails only if none answers.
func Gather(ctx context.Context, client corev1client.PodsGetter, opts Options) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	exporters, err := findExporters(ctx, client, opts.ExporterNamespace)
	if err != nil {
		return nil, err
	}
	scrapes, errs := make([]*scrape, len(exporters)), make([]error, len(exporters))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i := range exporters {
		group.Go(func() error {
			scrapes[i], errs[i] = scrapeWithRates(ctx, client, &exporters[i])
			return nil
		})
	}
	_ = group.Wait() // Each error is in errs.

	report, warnings := &Report{Pods: []*Pod{}, Nodes: []*Node{}}, nodesByMessage{}
	for i, exporter := range exporters {
		node := exporter.Spec.NodeName
		if errs[i] != nil {
			warnings.add(node, errs[i].Error())
			continue
		}
		report.add(node, scrapes[i], opts.Namespaces)
		for _, problem := range scrapes[i].problems {
			warnings.add(node, fmt.Sprintf("the exporter reports %s; its log, in namespace %s, says what to do", problem, exporter.Namespace))
		}
	}
	if !slices.Contains(errs, nil) {
		return nil, errors.New(strings.Join(warnings.lines(), "\n"))
	}
	report.Warnings = warnings.lines()
	report.sort()
	return report, nil
}

// findExporters returns one for each node, since two would count its memory twice.
func findExporters(ctx context.Context, client corev1client.PodsGetter, namespace string) ([]corev1.Pod, error) {
	list, err := client.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: exporterSelector})
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("looking for the exporters: %w; pass --exporter-namespace, and ask for list on pods and get on pods/proxy there", err)
	case err != nil:
		return nil, fmt.Errorf("looking for the exporters: %w; check that `kubectl get pods` works", err)
	}
	byNode := map[string]corev1.Pod{}
	for _, pod := range list.Items {
		if other, seen := byNode[pod.Spec.NodeName]; pod.Spec.NodeName != "" && (!seen || !isRunning(&other) || other.DeletionTimestamp != nil) {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	if len(byNode) == 0 {
		return nil, fmt.Errorf("no gpudirect-exporter is on a node, in %s; install the chart with --set exporter.enabled=true, and check that the cluster has a GPU node",
			cmp.Or(namespace, "any namespace"))
	}
	return slices.Collect(maps.Values(byNode)), nil
}

func isRunning(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != ""
}

// scrapeWithRates asks again if a pod is so new that the exporter has only one sample of a NIC, and so no rate.
func scrapeWithRates(ctx context.Context, client corev1client.PodsGetter, exporter *corev1.Pod) (*scrape, error) {
	first, err := scrapeOnce(ctx, client, exporter)
	if err != nil || !first.lacksRate() {
		return first, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(sampleGap):
	}
	second, _ := scrapeOnce(ctx, client, exporter) // The first answer will do.
	return cmp.Or(second, first), nil
}

// scrapeOnce words its errors without the pod's name or address, so that many nodes with one fault make one line.
func scrapeOnce(ctx context.Context, client corev1client.PodsGetter, exporter *corev1.Pod) (*scrape, error) {
	advice := fmt.Sprintf("see `kubectl -n %s describe pods -l %s`", exporter.Namespace, exporterSelector)
	if !isRunning(exporter) {
		return nil, errors.New("the exporter is not running; " + advice)
	}
	port := metricsPort(exporter)
	body, err := client.Pods(exporter.Namespace).ProxyGet("http", exporter.Name, fmt.Sprint(port), "metrics", nil).DoRaw(ctx)
	if err == nil {
		return parse(body)
	}
	// For a proxied request, client-go leaves the API server's own words in the body.
	switch message := err.Error() + string(body); {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not reach the exporter; ask for get on pods/proxy in namespace %s", exporter.Namespace)
	case errors.Is(err, context.DeadlineExceeded), apierrors.IsTimeout(err), strings.Contains(message, "i/o timeout"), strings.Contains(message, "timed out"):
		return nil, fmt.Errorf("the API server got no answer from the exporter's port %d. A private cluster's firewall lets the control plane reach only "+
			"ports 443 and 10250: allow TCP %[1]d from its range to the GPU nodes, or set exporter.port=10250 in the chart. A NetworkPolicy can do the same", port)
	case strings.Contains(message, "connection refused"):
		return nil, fmt.Errorf("nothing listens on the exporter's port %d; %s", port, advice)
	default:
		return nil, fmt.Errorf("asking the exporter: %w; %s", err, advice)
	}
}

func metricsPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == "metrics" {
				return port.ContainerPort
			}
		}
	}
	return defaultPort
}

type nodesByMessage map[string][]string

func (t nodesByMessage) add(node, message string) { t[message] = append(t[message], node) }

func (t nodesByMessage) lines() (lines []string) {
	for message, nodes := range t {
		slices.Sort(nodes)
		lines = append(lines, fmt.Sprintf("on %s, %s", text.List(nodes, 3), message))
	}
	slices.Sort(lines)
	return lines
}
