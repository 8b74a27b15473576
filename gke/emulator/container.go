package emulator

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

func (e *Emulator) location() string {
	if e.opts.Zonal {
		return gpuZones[0]
	}
	return region
}

func (e *Emulator) newCluster() *containerpb.Cluster {
	return &containerpb.Cluster{
		Name: ClusterName, Location: e.location(), Locations: gpuZones, Status: containerpb.Cluster_RUNNING,
		CurrentMasterVersion: "1.34.5-gke.1153000",
		ReleaseChannel:       &containerpb.ReleaseChannel{Channel: containerpb.ReleaseChannel_REGULAR},
		ShieldedNodes:        &containerpb.ShieldedNodes{Enabled: true},
		// The services' range is where a careless caller would put its first subnet.
		ClusterIpv4Cidr: "10.4.0.0/14", ServicesIpv4Cidr: "192.168.0.0/20",
		NetworkConfig: &containerpb.NetworkConfig{
			Network:               "projects/" + Project + "/global/networks/default",
			Subnetwork:            "projects/" + Project + "/regions/" + region + "/subnetworks/default",
			DatapathProvider:      containerpb.DatapathProvider_ADVANCED_DATAPATH,
			EnableMultiNetworking: true,
		},
		IpAllocationPolicy:     &containerpb.IPAllocationPolicy{UseIpAliases: true, StackType: containerpb.StackType_IPV4},
		WorkloadIdentityConfig: &containerpb.WorkloadIdentityConfig{WorkloadPool: Project + ".svc.id.goog"},
		NodePools:              []*containerpb.NodePool{{Name: "default-pool", Status: containerpb.NodePool_RUNNING, Config: &containerpb.NodeConfig{MachineType: "e2-standard-8"}}},
	}
}

func (e *Emulator) routeContainer() {
	// A zonal cluster is not found under its region, nor a regional one under a zone.
	location := "/v1/projects/{project}/locations/" + e.location()
	cluster := location + "/clusters/" + ClusterName
	e.handle("/v1/projects/{project}/", "container.unknown", func(r request) (proto.Message, *Fault) { return nil, notFound(r.URL.Path) })
	e.handle("GET "+cluster, "container.clusters.get", func(request) (proto.Message, *Fault) { return e.state.Cluster, nil })
	e.handle("POST "+cluster+"/nodePools", "container.nodePools.create", e.createNodePool)
	e.handle("GET "+cluster+"/nodePools/{name}", "container.nodePools.get", e.onNodePool(func(_ request, pool *containerpb.NodePool) (proto.Message, *Fault) {
		return pool, nil
	}))
	// A pattern cannot tell NAME:setSize from NAME:setAutoscaling.
	verbs := map[string]http.HandlerFunc{
		"setAutoscaling": e.serve("container.nodePools.setAutoscaling", e.onNodePool(e.setAutoscaling)),
		"setSize":        e.serve("container.nodePools.setSize", e.onNodePool(e.setSize)),
	}
	e.mux.HandleFunc("POST "+cluster+"/nodePools/{name}", func(w http.ResponseWriter, r *http.Request) {
		if _, verb, _ := strings.Cut(r.PathValue("name"), ":"); verbs[verb] != nil {
			verbs[verb](w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	e.handle("DELETE "+cluster+"/nodePools/{name}", "container.nodePools.delete", e.onNodePool(e.deleteNodePool))
	e.handle("GET "+location+"/operations", "container.operations.list", func(request) (proto.Message, *Fault) {
		return &containerpb.ListOperationsResponse{Operations: e.clusterOps}, nil
	})
	e.handle("GET "+location+"/operations/{name}", "container.operations.get", func(r request) (proto.Message, *Fault) {
		if i := slices.IndexFunc(e.clusterOps, func(op *containerpb.Operation) bool { return op.Name == r.PathValue("name") }); i >= 0 {
			return e.clusterOps[i], nil
		}
		return nil, notFound(r.URL.Path)
	})
}

func (e *Emulator) onNodePool(handler func(request, *containerpb.NodePool) (proto.Message, *Fault)) func(request) (proto.Message, *Fault) {
	return func(r request) (proto.Message, *Fault) {
		name, _, _ := strings.Cut(r.PathValue("name"), ":")
		if pool := e.state.NodePool(name); pool != nil {
			return handler(r, pool)
		}
		return nil, notFound(r.URL.Path)
	}
}

func (e *Emulator) createNodePool(r request) (proto.Message, *Fault) {
	var in containerpb.CreateNodePoolRequest
	if fault := r.decode(&in); fault != nil {
		return nil, fault
	}
	pool := in.GetNodePool()
	if e.state.NodePool(pool.GetName()) != nil {
		return nil, alreadyExists(r.URL.Path + "/" + pool.GetName())
	}
	if fault := cmp.Or(e.admitNodePool(pool), e.busy()); fault != nil {
		return nil, fault
	}
	fillDefaults(pool)
	pool.Status, pool.Version = containerpb.NodePool_PROVISIONING, cmp.Or(pool.Version, e.state.Cluster.CurrentMasterVersion)
	// The name has a random part, so it cannot be worked out from the pool's.
	pool.InstanceGroupUrls = []string{computeLink(fmt.Sprintf("zones/%s/instanceGroupManagers/gke-%s-%.14s-%08x-grp", pool.Locations[0], ClusterName, pool.Name, len(e.calls)))}
	// This policy is Compute's, so it fails each VM and not the request.
	if slices.Contains(e.state.Constraints, RequireShieldedVM) && !pool.Config.GetShieldedInstanceConfig().GetEnableSecureBoot() && pool.InitialNodeCount > 0 {
		r.fault = constraintViolated(RequireShieldedVM)
	}
	e.state.Cluster.NodePools = append(e.state.Cluster.NodePools, pool)
	return e.beginCluster(r, containerpb.Operation_CREATE_NODE_POOL, pool, func() { pool.Status = containerpb.NodePool_RUNNING }), nil
}

func (e *Emulator) setAutoscaling(r request, pool *containerpb.NodePool) (proto.Message, *Fault) {
	var in containerpb.SetNodePoolAutoscalingRequest
	if fault := cmp.Or(r.decode(&in), admitAutoscaling(pool.Config, in.Autoscaling), e.busy()); fault != nil {
		return nil, fault
	}
	pool.Status = containerpb.NodePool_RECONCILING
	return e.beginCluster(r, containerpb.Operation_UPDATE_CLUSTER, pool, func() { pool.Status, pool.Autoscaling = containerpb.NodePool_RUNNING, in.Autoscaling }), nil
}

// setSize keeps the size in InitialNodeCount, for want of instance groups.
func (e *Emulator) setSize(r request, pool *containerpb.NodePool) (proto.Message, *Fault) {
	var in containerpb.SetNodePoolSizeRequest
	if fault := cmp.Or(r.decode(&in), e.busy()); fault != nil {
		return nil, fault
	}
	pool.Status = containerpb.NodePool_RECONCILING
	return e.beginCluster(r, containerpb.Operation_SET_NODE_POOL_SIZE, pool, func() { pool.Status, pool.InitialNodeCount = containerpb.NodePool_RUNNING, in.NodeCount }), nil
}

func (e *Emulator) deleteNodePool(r request, pool *containerpb.NodePool) (proto.Message, *Fault) {
	if fault := e.busy(); fault != nil {
		return nil, fault
	}
	pool.Status = containerpb.NodePool_STOPPING
	return e.beginCluster(r, containerpb.Operation_DELETE_NODE_POOL, pool, func() {
		e.state.Cluster.NodePools = slices.DeleteFunc(e.state.Cluster.NodePools, func(p *containerpb.NodePool) bool { return p == pool })
	}), nil
}

// busy refuses a change while another runs.
func (e *Emulator) busy() *Fault {
	if slices.ContainsFunc(e.pending, func(op *operation) bool { return strings.HasPrefix(op.target, "nodePools/") }) {
		return ClusterBusy()
	}
	return nil
}

func (e *Emulator) beginCluster(r request, kind containerpb.Operation_Type, pool *containerpb.NodePool, succeed func()) *containerpb.Operation {
	op := &containerpb.Operation{
		Name: fmt.Sprint("operation-", len(e.clusterOps)+1), OperationType: kind, Status: containerpb.Operation_RUNNING,
		StartTime: time.Now().Format(time.RFC3339Nano),
		// Links have the project's number, and "zones" whatever the location is.
		TargetLink: fmt.Sprintf("https://container.googleapis.com/v1/projects/%s/zones/%s/clusters/%s/nodePools/%s", projectNumber, e.location(), ClusterName, pool.Name),
	}
	e.clusterOps = append(e.clusterOps, op)
	e.begin("nodePools/"+pool.Name, func() {
		// DONE includes failure.
		op.Status, op.EndTime = containerpb.Operation_DONE, time.Now().Format(time.RFC3339Nano)
		if r.fault == nil {
			succeed()
			return
		}
		op.Error = &status.Status{Code: cmp.Or(code.Code_value[r.fault.code], int32(code.Code_INTERNAL)), Message: r.fault.message}
		pool.Status = containerpb.NodePool_ERROR
		pool.Conditions = []*containerpb.StatusCondition{{CanonicalCode: code.Code(op.Error.Code), Message: r.fault.message}}
	})
	return op
}

// fillDefaults adds what GKE does, so that a caller that compares whole pools is found out.
func fillDefaults(pool *containerpb.NodePool) {
	config := pool.Config
	config.DiskSizeGb, config.DiskType = cmp.Or(config.DiskSizeGb, 100), cmp.Or(config.DiskType, "pd-balanced")
	config.ImageType, config.ServiceAccount = cmp.Or(config.ImageType, "COS_CONTAINERD"), cmp.Or(config.ServiceAccount, "default")
	if config.ResourceLabels == nil {
		config.ResourceLabels = map[string]string{}
	}
	config.ResourceLabels["goog-gke-node-pool-provisioning-model"] = "on-demand"
	pool.Management = cmp.Or(pool.Management, &containerpb.NodeManagement{AutoRepair: true, AutoUpgrade: true})
	if len(pool.Locations) == 0 {
		pool.Locations = gpuZones
	}
}
