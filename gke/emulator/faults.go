package emulator

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// Fault is one of the ways in which Google Cloud fails.
type Fault struct {
	// status is the HTTP status, or 0 to drop the connection.
	status int
	// reason is Compute's name for the error, rpc is GKE's, and code is that in a Compute operation.
	reason, rpc, code string
	message           string
	// detail is the reason in the answer's ErrorInfo, if it has one.
	detail string

	inOperation bool
	losesAnswer bool
}

// InOperation returns the fault as one that lets the request through and fails its operation. A node pool
// whose creation fails is left behind in error.
func (f *Fault) InOperation() *Fault {
	later := *f
	later.inOperation = true
	return &later
}

// LostAnswer carries the request out, and then drops the connection.
func LostAnswer() *Fault { return &Fault{losesAnswer: true} }

// ConnectionReset drops the connection and does nothing.
func ConnectionReset() *Fault { return &Fault{} }

// ServerError is a 5xx answer that the clients do not retry by themselves.
func ServerError() *Fault {
	return &Fault{status: http.StatusInternalServerError, reason: "internalError", rpc: "INTERNAL", code: "INTERNAL_ERROR", message: "Internal error."}
}

// Unavailable is a 5xx answer on which the clients retry a read by themselves.
func Unavailable() *Fault {
	return &Fault{status: http.StatusServiceUnavailable, reason: "backendError", rpc: "UNAVAILABLE", message: "The service is currently unavailable."}
}

// RateLimit is Compute's, which is a 403 that speaks of quota.
func RateLimit() *Fault {
	return &Fault{status: http.StatusForbidden, reason: "rateLimitExceeded", message: "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute' of service 'compute.googleapis.com'."}
}

// TooManyRequests is a plain 429.
func TooManyRequests() *Fault {
	return &Fault{status: http.StatusTooManyRequests, reason: "tooManyRequests", rpc: "RESOURCE_EXHAUSTED", message: "Too many requests."}
}

// TooManyOperations is GKE's limit on changes under way.
func TooManyOperations() *Fault {
	return &Fault{status: http.StatusTooManyRequests, rpc: "RESOURCE_EXHAUSTED", message: "The request hits the concurrent operations quota 5."}
}

// OperationInProgress is Compute's answer about a resource that is changing.
func OperationInProgress() *Fault {
	return &Fault{status: http.StatusConflict, reason: "operationInProgress", message: "Another operation is in progress."}
}

// NotReady is Compute's answer about a parent that is still being made.
func NotReady() *Fault {
	return &Fault{status: http.StatusBadRequest, reason: "resourceNotReady", code: "RESOURCE_NOT_READY", message: "The resource is not ready"}
}

// NetworkQuota is Compute's limit on VPCs.
func NetworkQuota() *Fault {
	return &Fault{status: http.StatusForbidden, reason: "quotaExceeded", code: "QUOTA_EXCEEDED", message: "Quota 'NETWORKS' exceeded."}
}

// GPUQuota is GKE's answer when the region's quota cannot hold the pool. It looks like a lack of permission.
func GPUQuota() *Fault {
	return &Fault{status: http.StatusForbidden, rpc: "PERMISSION_DENIED", code: "RESOURCE_EXHAUSTED", message: "Insufficient regional quota to satisfy request."}
}

// RangeClash is Compute's answer to overlapping subnets.
func RangeClash() *Fault {
	return &Fault{status: http.StatusBadRequest, reason: "invalid", code: "INVALID_USAGE", message: "Invalid IPCidrRange: it conflicts with an existing subnetwork."}
}

// PermissionDenied names the permission that the caller lacks.
func PermissionDenied(permission string) *Fault {
	return &Fault{status: http.StatusForbidden, reason: "forbidden", rpc: "PERMISSION_DENIED", message: fmt.Sprintf("Required '%s' permission.", permission)}
}

// TokenScope is the answer to a token that lacks the cloud-platform scope, as a node's may.
func TokenScope() *Fault {
	return &Fault{
		status: http.StatusForbidden, reason: "insufficientPermissions", rpc: "PERMISSION_DENIED",
		detail: "ACCESS_TOKEN_SCOPE_INSUFFICIENT", message: "Request had insufficient authentication scopes.",
	}
}

// ReservationFull is GKE's answer about a reservation that is used up or is for another machine. It looks like a rate limit.
func ReservationFull() *Fault {
	return &Fault{status: http.StatusTooManyRequests, rpc: "RESOURCE_EXHAUSTED", code: "RESOURCE_EXHAUSTED", message: "Reservation does not have enough resources for the request."}
}

func reservationNotFound(name, pool, zone string) *Fault {
	return &Fault{status: http.StatusNotFound, rpc: "NOT_FOUND", message: fmt.Sprintf("reservation %q not found for node pool %q at zone %q", name, pool, zone)}
}

// constraintViolated has the status of a busy cluster.
func constraintViolated(constraint string) *Fault {
	return &Fault{
		status: http.StatusBadRequest, rpc: "FAILED_PRECONDITION", code: "FAILED_PRECONDITION",
		message: fmt.Sprintf("Constraint `constraints/%s` violated for `projects/%s`.", constraint, projectNumber),
	}
}

// NoActAs is GKE's answer, a 400, when the caller may not use the nodes' service account.
func NoActAs() *Fault {
	return invalid("The user does not have access to service account \"default\".")
}

// ClusterBusy is GKE's answer while another change runs. It is a 400 too.
func ClusterBusy() *Fault {
	return &Fault{status: http.StatusBadRequest, rpc: "FAILED_PRECONDITION", message: "Cluster is running incompatible operation operation-1."}
}

// Stockout fails the creation of a node pool, at its end.
func Stockout() *Fault {
	return &Fault{status: http.StatusServiceUnavailable, code: "RESOURCE_EXHAUSTED", inOperation: true, message: "Not all instances running in IGM. [GCE_STOCKOUT]: the zone does not have enough resources."}
}

// BadRequest is a refusal that no retry cures.
func BadRequest() *Fault { return invalid("The request is not valid.") }

func invalid(format string, args ...any) *Fault {
	return &Fault{status: http.StatusBadRequest, reason: "invalid", rpc: "INVALID_ARGUMENT", code: "INVALID_ARGUMENT", message: fmt.Sprintf(format, args...)}
}

func notFound(name string) *Fault {
	return &Fault{status: http.StatusNotFound, reason: "notFound", rpc: "NOT_FOUND", message: fmt.Sprintf("The resource '%s' was not found", name)}
}

func alreadyExists(name string) *Fault {
	return &Fault{status: http.StatusConflict, reason: "alreadyExists", rpc: "ALREADY_EXISTS", message: "Already exists: " + name}
}

func inUse(name, user string) *Fault {
	return &Fault{status: http.StatusBadRequest, reason: "resourceInUseByAnotherResource", message: fmt.Sprintf("The resource '%s' is already being used by '%s'", name, user)}
}

// write answers in Compute's shape, with a list of reasons, or in GKE's, with a status.
func (f *Fault) write(w http.ResponseWriter, isCompute bool) {
	type item struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	type detail struct {
		Type   string `json:"@type"`
		Reason string `json:"reason"`
	}
	var body struct {
		Error struct {
			Code    int      `json:"code"`
			Message string   `json:"message"`
			Status  string   `json:"status,omitempty"`
			Errors  []item   `json:"errors,omitempty"`
			Details []detail `json:"details,omitempty"`
		} `json:"error"`
	}
	body.Error.Code, body.Error.Message = f.status, f.message
	if f.detail != "" {
		body.Error.Details = []detail{{"type.googleapis.com/google.rpc.ErrorInfo", f.detail}}
	}
	if isCompute {
		body.Error.Errors = []item{{f.reason, f.message}}
	} else {
		body.Error.Status = f.rpc
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone needs no answer.
}
