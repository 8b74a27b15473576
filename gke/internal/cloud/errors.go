package cloud

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/api/googleapi"
	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Class is a kind of failure. Its value is a condition's reason.
type Class string

// The classes, by what cures them.
const (
	// Someone else got there first, or we did and lost the answer. Look again.
	NotFound Class = v1alpha1.StateNotFound
	Exists   Class = v1alpha1.StateAlreadyExists

	// Time cures these. After Unavailable, the request may or may not have taken effect.
	Unavailable Class = v1alpha1.StateCloudUnavailable
	RateLimited Class = v1alpha1.StateRateLimited
	NotReady    Class = v1alpha1.StateResourceNotReady
	InUse       Class = v1alpha1.StateResourceInUse
	ClusterBusy Class = v1alpha1.StateClusterBusy
	Stockout    Class = v1alpha1.StateStockout

	// These need a person.
	NoCredentials       Class = v1alpha1.StateNoCredentials
	UnknownCluster      Class = v1alpha1.StateUnknownCluster
	Permission          Class = v1alpha1.StatePermissionDenied
	Quota               Class = v1alpha1.StateQuotaExceeded
	RangeClash          Class = v1alpha1.StateAddressRangeClash
	TokenScope          Class = v1alpha1.StateTokenScope
	PolicyViolated      Class = v1alpha1.StatePolicyViolated
	ReservationNotFound Class = v1alpha1.StateReservationNotFound
	ReservationFull     Class = v1alpha1.StateReservationFull
	Invalid             Class = v1alpha1.StateInvalidRequest
)

// Error is a failure of Google Cloud, or of reaching it.
type Error struct {
	Class Class
	// Action is what was being done, as in "creating VPC x".
	Action string
	Err    error
}

func (e *Error) Error() string {
	if apiErr, ok := errors.AsType[*googleapi.Error](e.Err); ok && apiErr.Message != "" {
		return e.Action + ": " + strings.TrimSuffix(apiErr.Message, ".")
	}
	return e.Action + ": " + strings.TrimSuffix(e.Err.Error(), ".")
}

func (e *Error) Unwrap() error { return e.Err }

// ClassOf returns the class of the first Error in err's tree, or "".
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return ""
}

// classify reads the HTTP answer. The clients' gRPC codes will not do: over REST they are derived from the
// status alone, so that a busy cluster looks like a bad request.
func classify(err error) Class {
	if errors.Is(err, errNoToken) {
		return NoCredentials
	}
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return Unavailable
	}
	return classifyAnswer(apiErr.Code, apiErr.Message+" "+apiErr.Body)
}

// classifyAnswer matches loosely, since much of this text is known only from users' logs.
func classifyAnswer(status int, text string) Class {
	text = strings.ToLower(text)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, strings.ToLower(p)) })
	}
	// Answers quote resources' names, so each phrase has a space, an underscore or a quote that a name cannot.
	switch {
	case says("ACCESS_TOKEN_SCOPE_INSUFFICIENT", "insufficient authentication scopes"):
		return TokenScope
	case says("constraints/"):
		return PolicyViolated
	case says("reservation does not have", "reservation capacity exceeded", "RESERVATION_CAPACITY_EXCEEDED"):
		return ReservationFull
	case says("not found for node pool", "reservation not found", "RESERVATION_NOT_FOUND"):
		return ReservationNotFound
	case says("GCE_STOCKOUT", "RESOURCE_POOL_EXHAUSTED", "GCE out of resources"):
		return Stockout
	case says("concurrent operations", "CLUSTER_ALREADY_HAS_OPERATION", "incompatible operation", "try again once it is done"):
		return ClusterBusy
	case status == http.StatusTooManyRequests, says(`"rateLimitExceeded"`, "per minute"):
		return RateLimited
	case says("QUOTA_EXCEEDED", `"quotaExceeded"`, "quota '", "regional quota", "quota exceeded"):
		return Quota
	case status == http.StatusUnauthorized:
		return NoCredentials
	case status == http.StatusForbidden, says("does not have access to service account"):
		return Permission
	case says(`"resourceNotReady"`, "RESOURCE_NOT_READY", `"operationInProgress"`):
		return NotReady
	case says(`"resourceInUseByAnotherResource"`, "RESOURCE_IN_USE", "already being used by"):
		return InUse
	case says("Invalid IPCidrRange"):
		return RangeClash
	case status == http.StatusNotFound:
		return NotFound
	case status == http.StatusConflict:
		return Exists
	case status >= 400 && status < 500 && status != http.StatusRequestTimeout:
		return Invalid
	}
	return Unavailable
}

// computeFailure returns the error of a finished operation. The client reports only one of its two fields.
func computeFailure(action string, op *computepb.Operation) error {
	var texts []string
	for _, e := range op.GetError().GetErrors() {
		texts = append(texts, e.GetCode()+": "+e.GetMessage())
	}
	status := int(op.GetHttpErrorStatusCode())
	if len(texts) == 0 && status < http.StatusMultipleChoices {
		return nil
	}
	if len(texts) == 0 {
		texts = append(texts, op.GetHttpErrorMessage())
	}
	text := strings.Join(texts, "; ")
	return &Error{Class: classifyAnswer(status, text), Action: action, Err: errors.New(text)}
}

// OperationFailure returns the error of a GKE operation, or nil.
func OperationFailure(action string, op *containerpb.Operation) error {
	if op.GetError().GetCode() == 0 {
		return nil
	}
	return containerFailure(action, code.Code(op.GetError().GetCode()), op.GetError().GetMessage())
}

// NodePoolFailure returns what a node pool's conditions say is wrong with it, or nil.
func NodePoolFailure(pool *containerpb.NodePool) error {
	if len(pool.GetConditions()) == 0 {
		return nil
	}
	condition := pool.GetConditions()[0]
	message := condition.GetMessage()
	//nolint:staticcheck // Only the deprecated code tells a stockout from a lack of quota.
	if c := condition.GetCode(); c != containerpb.StatusCondition_UNKNOWN {
		message = c.String() + ": " + message
	}
	return containerFailure("node pool "+pool.GetName(), condition.GetCanonicalCode(), message)
}

// ScaleUpClass sorts the autoscaler's words for a failure to get a node. It returns "" for those that it does not know.
func ScaleUpClass(cause string) Class {
	if class := classifyAnswer(0, cause); slices.Contains([]Class{Stockout, Quota, PolicyViolated, ReservationFull, ReservationNotFound}, class) {
		return class
	}
	return ""
}

func containerFailure(action string, c code.Code, message string) error {
	status := map[code.Code]int{code.Code_INVALID_ARGUMENT: http.StatusBadRequest, code.Code_PERMISSION_DENIED: http.StatusForbidden}[c]
	class := classifyAnswer(status, message)
	if class == Unavailable && c == code.Code_RESOURCE_EXHAUSTED {
		class = Quota
	}
	return &Error{Class: class, Action: action, Err: errors.New(message)}
}
