// Package emulator is a stateful stand-in for the parts of Google Cloud that gpudirect uses: the metadata
// server, Compute Engine and GKE. It listens on loopback, and Google's own Go clients talk to it.
//
// It is for this project's tests and demo. It follows Google's documentation and users' reports, and has
// not been compared with the real services.
package emulator

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// The one project and cluster.
const (
	Project       = "example-project"
	ClusterName   = "sandbox"
	projectNumber = "123456789012"
	region        = "us-central1"
)

// Organisation policies that the emulator can enforce.
const (
	RestrictNonCMEK   = "gcp.restrictNonCmekServices"
	RequireShieldedVM = "compute.requireShieldedVm"
)

// gpuZones offer every machine, and RoCE. The region's other zones offer no GPU.
var gpuZones = []string{region + "-a", region + "-b"}

// Options configure an emulator.
type Options struct {
	// Zonal puts the cluster in us-central1-a, where it is otherwise in the region.
	Zonal bool
	// OperationTime is how long each long operation takes.
	OperationTime time.Duration
}

// State is everything that the emulator holds, by name.
type State struct {
	Cluster   *containerpb.Cluster
	VPCs      map[string]*computepb.Network
	Subnets   map[string]*computepb.Subnetwork
	Firewalls map[string]*computepb.Firewall
	Policies  map[string]*computepb.ResourcePolicy
	// NetworkQuota is the most VPCs that the project may have.
	NetworkQuota int
	// Reservations holds how many machines each has left. While it is nil, every name is one with room.
	Reservations map[string]int32
	// Constraints are the organisation policies in force, such as RestrictNonCMEK.
	Constraints []string
	// ScaleUpFailures holds, by node pool, why the autoscaler gets no nodes, in the words of its events.
	ScaleUpFailures map[string]string
}

// Call is a request to Compute Engine or GKE.
type Call struct {
	// Method is as in "compute.networks.insert".
	Method string
	// Started names the resource, if the request started an operation on one.
	Started string
}

// Emulator is a running server.
type Emulator struct {
	opts   Options
	mux    *http.ServeMux
	server *httptest.Server
	token  string

	mu         sync.Mutex
	state      State
	pending    []*operation
	computeOps map[string]*computepb.Operation
	clusterOps []*containerpb.Operation
	calls      []Call
	hook       func(method string) *Fault
}

// operation is a change under way.
type operation struct {
	target string
	doneAt time.Time
	finish func()
}

// Start returns an emulator whose cluster meets every prerequisite.
func Start(opts Options) *Emulator {
	e := New(opts)
	e.server = httptest.NewServer(e.mux)
	return e
}

// New is Start with no listener. Such an emulator is reached through Client, and so works under a test's clock.
func New(opts Options) *Emulator {
	e := &Emulator{opts: opts, mux: http.NewServeMux(), token: rand.Text(), computeOps: map[string]*computepb.Operation{}}
	e.state = State{
		Cluster:      e.newCluster(),
		VPCs:         map[string]*computepb.Network{},
		Subnets:      map[string]*computepb.Subnetwork{},
		Firewalls:    map[string]*computepb.Firewall{},
		Policies:     map[string]*computepb.ResourcePolicy{},
		NetworkQuota: 1000,

		ScaleUpFailures: map[string]string{},
	}
	e.state.AddVPC("default", 1460, "10.128.0.0/20")
	e.routeMetadata()
	e.routeCompute()
	e.routeContainer()
	return e
}

// Close stops the server.
func (e *Emulator) Close() { e.server.Close() }

// URL is the endpoint of both APIs.
func (e *Emulator) URL() string { return e.server.URL }

// MetadataHost is the value for GCE_METADATA_HOST.
func (e *Emulator) MetadataHost() string { return e.server.Listener.Addr().String() }

// With calls use with the state, which it may read or change but must not keep.
func (e *Emulator) With(use func(*State)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.finishDueOperations()
	use(&e.state)
}

// Calls returns every request so far, the metadata server's aside.
func (e *Emulator) Calls() []Call {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.calls)
}

// Intercept has hook choose a fault, or nil, for each request. It replaces any earlier hook, and must not
// call the emulator. The metadata server's methods are "metadata.get" and "metadata.token".
func (e *Emulator) Intercept(hook func(method string) *Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hook = hook
}

// AddVPC adds a VPC, and a subnet of the same name, as if someone had made them by hand.
func (s *State) AddVPC(name string, mtu int32, cidr string) {
	s.VPCs[name] = &computepb.Network{Name: &name, Mtu: &mtu, SelfLink: new(computeLink("global/networks/" + name))}
	s.Subnets[name] = &computepb.Subnetwork{Name: &name, Network: s.VPCs[name].SelfLink, IpCidrRange: &cidr}
}

// NodePool returns the named pool, or nil.
func (s *State) NodePool(name string) *containerpb.NodePool {
	if i := slices.IndexFunc(s.Cluster.NodePools, func(p *containerpb.NodePool) bool { return p.Name == name }); i >= 0 {
		return s.Cluster.NodePools[i]
	}
	return nil
}

// finishDueOperations finishes the operations whose time has come.
func (e *Emulator) finishDueOperations() {
	for len(e.pending) > 0 && !time.Now().Before(e.pending[0].doneAt) {
		op := e.pending[0]
		e.pending = e.pending[1:]
		op.finish()
	}
}

func (e *Emulator) begin(target string, finish func()) {
	e.pending = append(e.pending, &operation{target: target, doneAt: time.Now().Add(e.opts.OperationTime), finish: finish})
	e.calls[len(e.calls)-1].Started = target
}

func (e *Emulator) isChanging(target string) bool {
	return slices.ContainsFunc(e.pending, func(op *operation) bool { return op.target == target })
}

// request is a call that has passed authentication.
type request struct {
	*http.Request
	body []byte
	// fault is set if the operation that this request starts is to fail.
	fault *Fault
}

func (r request) decode(into proto.Message) *Fault {
	if err := protojson.Unmarshal(r.body, into); err != nil {
		return invalid("Invalid JSON payload received. %v", err)
	}
	return nil
}

// handle registers an API method.
func (e *Emulator) handle(pattern, method string, handler func(request) (proto.Message, *Fault)) {
	e.mux.HandleFunc(pattern, e.serve(method, handler))
}

// serve runs a method's handler with the lock held.
func (e *Emulator) serve(method string, handler func(request) (proto.Message, *Fault)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		e.finishDueOperations()
		e.calls = append(e.calls, Call{Method: method})
		var answer proto.Message
		injected := e.faultFor(method)
		fault := injected
		switch project := r.PathValue("project"); {
		case r.Header.Get("Authorization") != "Bearer "+e.token:
			fault = &Fault{status: http.StatusUnauthorized, reason: "authError", rpc: "UNAUTHENTICATED", message: "Request had invalid authentication credentials."}
		case project != Project && project != projectNumber:
			fault = PermissionDenied(method)
		case injected == nil || injected.inOperation || injected.losesAnswer:
			call := request{Request: r, body: body}
			if injected != nil && injected.inOperation {
				call.fault = injected
			}
			answer, fault = handler(call)
		}
		switch {
		case injected != nil && (injected.losesAnswer || injected.status == 0):
			panic(http.ErrAbortHandler) // This is how net/http drops a connection.
		case fault != nil:
			fault.write(w, strings.HasPrefix(method, "compute."))
		default:
			w.Header().Set("Content-Type", "application/json")
			encoded, _ := protojson.Marshal(answer) // The handlers' messages are valid.
			_, _ = w.Write(encoded)                 // A caller that has gone needs no answer.
		}
	}
}

func (e *Emulator) faultFor(method string) *Fault {
	if e.hook == nil {
		return nil
	}
	return e.hook(method)
}

func lastElement(link string) string {
	return link[strings.LastIndex(link, "/")+1:]
}
