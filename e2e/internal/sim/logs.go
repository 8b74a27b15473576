package sim

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LogAnnotation is followed by a container's name, and holds what that container of a pod has printed.
const LogAnnotation = "log.sandbox.invalid/"

// serveLogs starts the one server that stands for every kubelet's.
func (s *Simulation) serveLogs() (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		var pod corev1.Pod
		if err := s.Get(r.Context(), client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("pod")}, &pod); err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		log := pod.Annotations[LogAnnotation+r.PathValue("container")]
		if printed, ok := s.logs.Load(ContainerID(&pod, r.PathValue("container"))); ok {
			log = printed.(string)
		}
		_, _ = io.WriteString(w, log)
	})
	server := httptest.NewTLSServer(mux)
	s.kubeletPort = server.Listener.Addr().(*net.TCPAddr).Port
	return server.Close
}

// advertise tells the API server where a node's logs are.
func (s *Simulation) advertise(ctx context.Context, name string) error {
	var node corev1.Node
	if err := s.cache.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil || len(node.Status.Addresses) > 0 {
		return client.IgnoreNotFound(err)
	}
	return s.Status().Patch(ctx, &node, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
		`{"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": %d}}}}`, s.kubeletPort)))
}
