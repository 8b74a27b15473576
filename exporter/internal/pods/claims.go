package pods

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// gpuDriver allocates both whole GPUs and MIG devices. It is also the name of the class of the first.
	gpuDriver = "gpu.nvidia.com"
	migClass  = "mig.nvidia.com"

	claimTimeout = 10 * time.Second
	claimRetry   = 10 * time.Second
)

// claimVersions have the same allocation. Kubernetes serves the first from 1.34.
var claimVersions = []string{"v1", "v1beta2", "v1beta1"}

type resourceClaim struct {
	Status struct {
		Allocation *struct {
			Devices struct{ Results []allocatedDevice }
		}
	}
}

type allocatedDevice struct {
	Driver, Device string
	AdminAccess    bool
}

// resource names what kind of GPU the device is, or is empty. NVIDIA's driver names them gpu-0, gpu-0-mig-… and
// gpu-vfio-0. The last goes to a virtual machine, where NVML cannot see it, and admin access takes a GPU from nobody.
func (d allocatedDevice) resource() string {
	switch {
	case d.Driver != gpuDriver || d.AdminAccess || strings.Contains(d.Device, "-vfio"):
		return ""
	case strings.Contains(d.Device, "-mig-"):
		return migClass
	}
	return gpuDriver
}

// claimsOf returns the names of a pod's ResourceClaims, each once.
func claimsOf(p *corev1.Pod) (names []string) {
	for _, claim := range p.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			names = append(names, *claim.ResourceClaimName)
		}
	}
	for _, generated := range p.Status.ResourceClaimStatuses {
		if generated.ResourceClaimName != nil {
			names = append(names, *generated.ResourceClaimName)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// followClaims reads the claims of each new pod once: an allocation cannot change while a pod has it. A watch
// would send every claim of the cluster to every node, since none can be selected by node.
func (w *Watcher) followClaims(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.claimsArrived:
		case <-retry:
		}
		failure := w.readUnreadClaims(ctx)
		if retry = nil; failure != nil {
			retry = time.After(claimRetry)
		}
		w.mu.Lock()
		w.claimsErr = failure
		w.mu.Unlock()
	}
}

// readUnreadClaims returns one of its failures, if it has any.
func (w *Watcher) readUnreadClaims(ctx context.Context) (failure error) {
	for _, p := range w.withUnreadClaims() {
		if requests, err := w.readClaims(ctx, p); err != nil {
			failure = err
		} else {
			w.setClaimed(p, requests)
		}
	}
	return failure
}

// ClaimsErr returns why some pod's claims are not counted, or nil.
func (w *Watcher) ClaimsErr() error {
	if len(w.withUnreadClaims()) == 0 {
		return nil // The pod has gone since.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.claimsErr
}

func (w *Watcher) readClaims(ctx context.Context, p *pod) (requests []Request, _ error) {
	counts := map[string]int64{}
	for _, name := range p.claims {
		claim, err := w.getClaim(ctx, p.Namespace, name)
		if err != nil {
			return nil, fmt.Errorf("ResourceClaim %s/%s: %w", p.Namespace, name, err)
		} else if claim.Status.Allocation == nil {
			return nil, fmt.Errorf("ResourceClaim %s/%s is not allocated, though pod %s is on the node", p.Namespace, name, p.Name)
		}
		for _, device := range claim.Status.Allocation.Devices.Results {
			if resource := device.resource(); resource != "" {
				counts[resource]++
			}
		}
	}
	for resource, count := range counts {
		requests = append(requests, Request{p.Namespace, p.Name, resource, count})
	}
	return requests, nil
}

func (w *Watcher) getClaim(ctx context.Context, namespace, name string) (claim resourceClaim, err error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	var body []byte
	for _, version := range claimVersions {
		body, err = w.client.Get().AbsPath("/apis/resource.k8s.io", version).Namespace(namespace).Resource("resourceclaims").Name(name).
			SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	if err == nil {
		err = json.Unmarshal(body, &claim)
	}
	return claim, err
}
