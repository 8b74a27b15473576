package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/events"
	"github.com/gpudirect/gpudirect/webhook/internal/jobwiring"
)

type handler struct {
	reader  *reader
	wirings wiringCache
	table   func() *machineconfig.Table
	facts   func(context.Context, *request, *machineconfig.Table) (inject.Cluster, error)
	// agree calls wire with the choices of the pod's job, and records a new one.
	agree   func(context.Context, jobwiring.Request, jobwiring.WireFunc) (inject.Result, error)
	effects func(context.Context, *request, inject.Result) error
	// ensureDomain stores nothing on a dry run, and fails as it otherwise would.
	ensureDomain func(ctx context.Context, domain *inject.ComputeDomain, dryRun bool) error
	report       func(events.Report)
	metrics      metrics
	log          logr.Logger
	// auditOnly is set on the handler that never changes or refuses a pod.
	auditOnly bool
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	defer func() {
		if cause := recover(); cause != nil {
			h.metrics.observe("", outcomeError, time.Since(start))
			h.log.Error(fmt.Errorf("panic: %v", cause), "Failed one request through a bug; please report it", "stack", string(debug.Stack()))
			http.Error(w, "gpudirect has met a bug with this pod; ask an admin to report what its log says", http.StatusInternalServerError)
		}
	}()
	if bad := h.reader.read(r, func(in review) *badRequest { return h.answer(r.Context(), w, in, start) }); bad != nil {
		h.metrics.observe("", outcomeError, time.Since(start))
		// A decoder's error can quote the pod, so only the caller gets it.
		h.log.Info("Rejected a request that is not a pod's admission review", "status", bad.status, "from", r.RemoteAddr)
		http.Error(w, bad.cause, bad.status)
	}
}

func (h *handler) answer(ctx context.Context, w http.ResponseWriter, in review, start time.Time) *badRequest {
	if err := h.wirings.decodePod(in.Request); err != nil {
		return undecodable(err)
	}
	in.Request.auditOnly = h.auditOnly
	v := h.admit(ctx, in.Request)
	v.response.UID = in.Request.UID
	h.metrics.observe(v.stack, v.outcome, time.Since(start))
	h.logVerdict(in.Request, &v)

	body := getBuffer()
	defer putBuffer(body)
	err := json.NewEncoder(body).Encode(admissionv1.AdmissionReview{TypeMeta: in.TypeMeta, Response: &v.response})
	if err == nil {
		// With its length known, the answer goes out in fewer writes.
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
		_, err = w.Write(body.Bytes())
	}
	if err != nil {
		h.log.Error(err, "Could not answer the API server")
	}
	return nil
}

func (h *handler) logVerdict(req *request, v *verdict) {
	log := h.log
	if v.outcome == outcomeUnchanged {
		log = log.V(1)
	}
	log.Info("Admission", "namespace", req.Namespace, "pod", shorten(req.Pod.Name()), "outcome", string(v.outcome), "stack", v.stack,
		"machine", v.machine, "reason", v.reason, "warnings", len(v.response.Warnings), "dryRun", req.DryRun)
}

// shorten cuts a name, which nothing has validated yet, to the longest that is valid.
func shorten(name string) string { return name[:min(len(name), validation.DNS1123SubdomainMaxLength)] }
