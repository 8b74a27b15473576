package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	// maxBody leaves room for the API server's 3 MiB limit on an object, twice, since an update carries two.
	maxBody = 7 << 20
	// maxValues bounds what a body grows to when decoded. A pod that fills etcd's 1.5 MiB has far fewer.
	maxValues = 200_000
	// bytesPerValue is the most that one costs then: an empty volume mount, in a slice that is being grown.
	bytesPerValue = 256

	// Bodies and decoded pods each have a budget in bytes, and a request waits for its share.
	// Large bodies have one of their own, so that a few slow ones cannot hold up the rest.
	largeBody    = 256 << 10
	bodyBudget   = 2 * maxBody
	decodeBudget = maxValues * bytesPerValue
	budgetWait   = 3 * time.Second
)

// review is the part of an AdmissionReview that we read.
type review struct {
	metav1.TypeMeta `json:",inline"`
	Request         *request `json:"request"`
}

type request struct {
	UID         types.UID               `json:"uid"`
	Kind        metav1.GroupVersionKind `json:"kind"`
	SubResource string                  `json:"subResource"`
	Operation   admissionv1.Operation   `json:"operation"`
	Namespace   string                  `json:"namespace"`
	DryRun      bool                    `json:"dryRun"`
	Object      struct {
		Metadata *facts.Metadata `json:"metadata"`
		// Spec stays text, since most of a Job's pods need not be decoded.
		Spec jsontext.Value `json:"spec"`
	} `json:"object"`

	// Pod is Object, decoded. If cached is set, its spec is that of an earlier pod of the Job.
	Pod    inject.Pod `json:"-"`
	cached *wiringEntry
	// auditOnly is set if the request came by the path that never changes or refuses a pod.
	auditOnly bool
	// size is the most bytes that the pod takes in memory.
	size int64
}

func (req *request) decodeSpec() error {
	if req.Pod.Spec = (facts.PodSpec{}); req.Object.Spec == nil {
		return nil
	}
	return json.Unmarshal(req.Object.Spec, &req.Pod.Spec, lenient)
}

// badRequest is an HTTP status with its cause.
type badRequest struct {
	status int
	cause  string
}

func reject(status int, format string, args ...any) *badRequest {
	return &badRequest{status, fmt.Sprintf(format, args...)}
}

func undecodable(err error) *badRequest {
	return reject(http.StatusBadRequest, "the body is not a pod's AdmissionReview in JSON: %.300v", err)
}

// reader reads reviews in bounded memory.
type reader struct{ small, large, decoded *semaphore.Weighted }

func newReader() *reader {
	return &reader{semaphore.NewWeighted(bodyBudget), semaphore.NewWeighted(bodyBudget), semaphore.NewWeighted(decodeBudget)}
}

// read calls use with the review, which counts against the budget until use returns.
func (rd *reader) read(r *http.Request, use func(review) *badRequest) *badRequest {
	size := r.ContentLength
	switch {
	case r.Method != http.MethodPost:
		return reject(http.StatusMethodNotAllowed, "POST an AdmissionReview")
	case !isJSON(r.Header.Get("Content-Type")):
		return reject(http.StatusUnsupportedMediaType, "the Content-Type must be application/json")
	case size > maxBody:
		return reject(http.StatusRequestEntityTooLarge, "the body is over %d MiB", maxBody>>20)
	case size < 0:
		size = maxBody
	}
	bodies := rd.small
	if size > largeBody {
		bodies = rd.large
	}
	if bad := acquire(r.Context(), bodies, size); bad != nil {
		return bad
	}
	defer bodies.Release(size)
	body := getBuffer()
	defer putBuffer(body)
	body.Grow(int(size) + bytes.MinRead)
	switch n, err := body.ReadFrom(io.LimitReader(r.Body, maxBody+1)); {
	case n > maxBody:
		return reject(http.StatusRequestEntityTooLarge, "the body is over %d MiB", maxBody>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return reject(http.StatusRequestTimeout, "the body came too slowly")
	case err != nil:
		return reject(http.StatusBadRequest, "the body was cut short: %v", err)
	}

	values := countValues(body.Bytes())
	if values > maxValues {
		return reject(http.StatusRequestEntityTooLarge, "the body has over %d JSON values", maxValues)
	}
	if bad := acquire(r.Context(), rd.decoded, values*bytesPerValue); bad != nil {
		return bad
	}
	defer rd.decoded.Release(values * bytesPerValue)
	in, bad := decodeReview(body.Bytes())
	if bad != nil {
		return bad
	}
	in.Request.size = int64(body.Len()) + values*bytesPerValue
	return use(in)
}

// isJSON also lets a missing type pass.
func isJSON(contentType string) bool {
	if contentType == "application/json" || contentType == "" {
		return true
	}
	mediaType, _, _ := mime.ParseMediaType(contentType) // An error leaves it empty.
	return mediaType == "application/json"
}

func acquire(ctx context.Context, budget *semaphore.Weighted, n int64) *badRequest {
	if budget.TryAcquire(n) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, budgetWait)
	defer cancel()
	if budget.Acquire(ctx, n) != nil {
		return reject(http.StatusServiceUnavailable, "too many large requests are under way; try again")
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func getBuffer() *bytes.Buffer { return buffers.Get().(*bytes.Buffer) }

func putBuffer(b *bytes.Buffer) {
	// Keeping the rare large one would hold its memory for good.
	if b.Reset(); b.Cap() <= 2*largeBody {
		buffers.Put(b)
	}
}

// countValues returns about how many values a body has. Commas tell that at almost no cost, unless strings hold many.
func countValues(body []byte) int64 {
	count := int64(bytes.Count(body, []byte(",")))
	if count <= maxValues {
		return count
	}
	count = 0
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(body), lenient); count <= maxValues; {
		token, err := decoder.ReadToken()
		if err != nil {
			break // The end, or a fault that decoding will report.
		}
		// In an object, names are counted too, and come at odd places.
		if container, length := decoder.StackIndex(decoder.StackDepth()); token.Kind() != '}' && token.Kind() != ']' && (container != '{' || length%2 == 0) {
			count++
		}
	}
	return count
}

// lenient accepts what Kubernetes' own decoder does, and spares the cost of looking for repeated names.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func decodeReview(body []byte) (in review, _ *badRequest) {
	switch err := json.Unmarshal(body, &in, lenient); {
	case err != nil:
		return in, undecodable(err)
	case in.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") || in.Request == nil:
		return in, reject(http.StatusBadRequest, "the body must be an admission.k8s.io/v1 AdmissionReview with a request")
	case in.Request.Kind != metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}:
		return in, reject(http.StatusBadRequest, "only pods are admitted here; correct the rules of the webhook configuration")
	case len(in.Request.Namespace) > validation.DNS1123LabelMaxLength:
		return in, reject(http.StatusBadRequest, "the request's namespace is longer than any can be")
	}
	return in, nil
}
