package emulator

import (
	"fmt"
	"net/http"
)

// routeMetadata serves what a pod sees under Workload Identity, where any other attribute is not found.
func (e *Emulator) routeMetadata() {
	const tokenPath = "instance/service-accounts/default/token"
	values := map[string]string{
		"project/project-id":                   Project,
		"project/numeric-project-id":           projectNumber,
		"instance/attributes/cluster-name":     ClusterName,
		"instance/attributes/cluster-location": e.location(),
		"instance/attributes/cluster-uid":      "0123456789abcdef",
		"instance/zone":                        "projects/" + projectNumber + "/zones/" + gpuZones[1],
		tokenPath:                              fmt.Sprintf(`{"access_token":%q,"expires_in":3599,"token_type":"Bearer"}`, e.token),
	}
	e.mux.HandleFunc("GET /computeMetadata/v1/{path...}", func(w http.ResponseWriter, r *http.Request) {
		path, method := r.PathValue("path"), "metadata.get"
		if path == tokenPath {
			method = "metadata.token"
		}
		e.mu.Lock()
		fault := e.faultFor(method)
		e.mu.Unlock()
		w.Header().Set("Metadata-Flavor", "Google")
		switch value, ok := values[path]; {
		case r.Header.Get("Metadata-Flavor") != "Google":
			http.Error(w, "Missing required header: Metadata-Flavor", http.StatusForbidden)
		case fault != nil && fault.status != 0:
			http.Error(w, fault.message, fault.status)
		case !ok:
			http.NotFound(w, r)
		default:
			fmt.Fprint(w, value)
		}
	})
}
