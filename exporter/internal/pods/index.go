// Package pods knows the pods of one node, and which of them a container belongs to.
package pods

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Owner is a container. Container is empty for the moment in which only its pod is known.
type Owner struct{ Namespace, Pod, Container string }

// Request is what a pod holds of one resource.
type Request struct {
	Namespace, Pod, Resource string
	Count                    int64
}

// pod is all that is kept of one.
type pod struct {
	// ObjectMeta has only the namespace and the name, which a reflector needs.
	metav1.ObjectMeta
	// cgroupUID is the UID that the kubelet knows it by.
	cgroupUID string
	// containers maps an ID to a name.
	containers    map[string]string
	soleContainer string
	requests      []Request
	// daemon is the name of its TCPX or TCPXO daemon, if it has one.
	daemon  string
	network *Network
	// claims are the names of its ResourceClaims, and claimed the GPUs in them once claimsRead is set.
	claims     []string
	claimed    []Request
	claimsRead bool
}

func trim(p *corev1.Pod) *pod {
	t := &pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
		cgroupUID:  cmp.Or(p.Annotations[corev1.MirrorPodAnnotationKey], string(p.UID)),
		containers: map[string]string{},
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses) {
		ids := []string{status.ContainerID}
		if last := status.LastTerminationState.Terminated; last != nil {
			ids = append(ids, last.ContainerID)
		}
		for _, id := range ids {
			if _, bare, ok := strings.Cut(id, "://"); ok {
				t.containers[bare] = status.Name
			}
		}
	}
	if len(p.Spec.Containers) == 1 && len(p.Spec.InitContainers)+len(p.Spec.EphemeralContainers) == 0 {
		t.soleContainer = p.Spec.Containers[0].Name
	}
	if p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
		return t
	}
	for resource, quantity := range resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}) {
		if isGPU(string(resource)) && quantity.Sign() > 0 {
			t.requests = append(t.requests, Request{p.Namespace, p.Name, string(resource), quantity.Value()})
		}
	}
	daemon := daemonOf(p)
	if daemon != nil {
		t.daemon = daemon.Name
	}
	t.network, t.claims = networkOf(p, daemon, len(t.requests) > 0), claimsOf(p)
	return t
}

// isGPU accepts whole GPUs, time slices and MIG devices, and not such resources as nvidia.com/gpumem.
func isGPU(resource string) bool {
	return resource == "nvidia.com/gpu" || resource == "nvidia.com/gpu.shared" || strings.HasPrefix(resource, "nvidia.com/mig-")
}

// Index is the store of a reflector. Its zero value is empty.
type Index struct {
	mu          sync.RWMutex
	byName      map[cache.ObjectName]*pod
	byUID       map[string]*pod
	byContainer map[string]*pod
	// claimsArrived, if it is set, hears of a pod whose claims are unread.
	claimsArrived chan struct{}
}

// Owner finds a container by IDs alone, so that a new pod never inherits the processes of one with its name.
func (x *Index) Owner(podUID string, containerIDs []string) (Owner, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, id := range containerIDs {
		if p := x.byContainer[id]; p != nil {
			return Owner{p.Namespace, p.Name, p.containers[id]}, true
		}
	}
	// A container runs before the kubelet has published its ID.
	if p := x.byUID[podUID]; p != nil && podUID != "" {
		return Owner{p.Namespace, p.Name, p.soleContainer}, true
	}
	return Owner{}, false
}

// Requests returns the GPUs that the pods hold, which those that have ended no longer do.
func (x *Index) Requests() (requests []Request) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, p := range x.byName {
		requests = append(append(requests, p.requests...), p.claimed...)
	}
	return requests
}

// Daemons returns the containers that receive for TCPX or TCPXO.
func (x *Index) Daemons() (daemons []Owner) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, p := range x.byName {
		if p.daemon != "" {
			daemons = append(daemons, Owner{p.Namespace, p.Name, p.daemon})
		}
	}
	return daemons
}

// Networks returns those of the pods that may have GPU NICs.
func (x *Index) Networks() (networks []Network) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, p := range x.byName {
		if p.network != nil && (p.network.Stack != "" || len(p.requests)+len(p.claimed) > 0) {
			networks = append(networks, *p.network)
		}
	}
	return networks
}

func (x *Index) withUnreadClaims() (unread []*pod) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, p := range x.byName {
		if len(p.claims) > 0 && !p.claimsRead {
			unread = append(unread, p)
		}
	}
	return unread
}

func (x *Index) setClaimed(read *pod, claimed []Request) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if p := x.byUID[read.cgroupUID]; p != nil && slices.Equal(p.claims, read.claims) {
		p.claimed, p.claimsRead = claimed, true
	}
}

// inheritClaims keeps what was read for an earlier version of the pod, or asks for a reading.
func (x *Index) inheritClaims(p, earlier *pod) {
	if earlier != nil && slices.Equal(p.claims, earlier.claims) {
		p.claimed, p.claimsRead = earlier.claimed, earlier.claimsRead
	} else if len(p.claims) > 0 {
		select {
		case x.claimsArrived <- struct{}{}:
		default:
		}
	}
}

// Transformer trims each pod as it arrives, so that a first listing is never held whole.
func (x *Index) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return trimmed(object), nil }
}

func trimmed(object any) *pod {
	if p, ok := object.(*corev1.Pod); ok {
		return trim(p)
	}
	return object.(*pod)
}

// Add is for the reflector.
func (x *Index) Add(object any) error { return x.Update(object) }

// Update is for the reflector.
func (x *Index) Update(object any) error {
	p := trimmed(object)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.inheritClaims(p, x.byUID[p.cgroupUID])
	x.remove(p)
	x.insert(p)
	return nil
}

// Delete is for the reflector.
func (x *Index) Delete(object any) error {
	p := trimmed(object)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(p)
	return nil
}

// Replace is for the reflector.
func (x *Index) Replace(objects []any, _ string) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	earlier := x.byUID
	x.byName, x.byUID, x.byContainer = nil, nil, nil
	for _, object := range objects {
		p := trimmed(object)
		x.inheritClaims(p, earlier[p.cgroupUID])
		x.insert(p)
	}
	return nil
}

// Resync is for the reflector.
func (x *Index) Resync() error { return nil }

func (x *Index) insert(p *pod) {
	if x.byName == nil {
		x.byName, x.byUID, x.byContainer = map[cache.ObjectName]*pod{}, map[string]*pod{}, map[string]*pod{}
	}
	x.byName[cache.MetaObjectToName(p)], x.byUID[p.cgroupUID] = p, p
	for id := range p.containers {
		x.byContainer[id] = p
	}
}

// remove drops whichever pod has p's name.
func (x *Index) remove(p *pod) {
	name := cache.MetaObjectToName(p)
	old := x.byName[name]
	if old == nil {
		return
	}
	delete(x.byName, name)
	delete(x.byUID, old.cgroupUID)
	for id := range old.containers {
		delete(x.byContainer, id)
	}
}
