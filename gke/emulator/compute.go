package emulator

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// pageSize is far below Google's 500, so that a caller that ignores paging is found out.
const pageSize = 50

var namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

func computeLink(path string) string {
	return "https://www.googleapis.com/compute/v1/projects/" + Project + "/" + path
}

type resource interface {
	proto.Message
	GetName() string
}

// collection is one kind of Compute resource.
type collection[R resource] struct {
	// path is below the project, as in "global/networks".
	path  string
	items func() map[string]R
	new   func() R
	list  func(items []R, nextPageToken *string) proto.Message
	// admit refuses a new resource as Google would, or fills in its defaults.
	admit func(R) *Fault
	// user returns something that depends on the resource, or "".
	user func(name string) string
}

func (e *Emulator) routeCompute() {
	const project, regional = "/compute/v1/projects/{project}/", "regions/" + region
	s := &e.state
	route(e, collection[*computepb.Network]{
		path: "global/networks", items: func() map[string]*computepb.Network { return s.VPCs }, admit: e.admitVPC, user: s.userOfVPC,
		new: func() *computepb.Network { return &computepb.Network{} },
		list: func(items []*computepb.Network, next *string) proto.Message {
			return &computepb.NetworkList{Items: items, NextPageToken: next}
		},
	})
	route(e, collection[*computepb.Subnetwork]{
		path: regional + "/subnetworks", items: func() map[string]*computepb.Subnetwork { return s.Subnets }, admit: e.admitSubnet, user: s.userOfSubnet,
		new: func() *computepb.Subnetwork { return &computepb.Subnetwork{} },
		list: func(items []*computepb.Subnetwork, next *string) proto.Message {
			return &computepb.SubnetworkList{Items: items, NextPageToken: next}
		},
	})
	route(e, collection[*computepb.Firewall]{
		path: "global/firewalls", items: func() map[string]*computepb.Firewall { return s.Firewalls }, admit: e.admitFirewall, user: func(string) string { return "" },
		new: func() *computepb.Firewall { return &computepb.Firewall{} },
		list: func(items []*computepb.Firewall, next *string) proto.Message {
			return &computepb.FirewallList{Items: items, NextPageToken: next}
		},
	})
	route(e, collection[*computepb.ResourcePolicy]{
		path: regional + "/resourcePolicies", items: func() map[string]*computepb.ResourcePolicy { return s.Policies }, admit: admitPolicy, user: s.userOfPolicy,
		new: func() *computepb.ResourcePolicy { return &computepb.ResourcePolicy{} },
		list: func(items []*computepb.ResourcePolicy, next *string) proto.Message {
			return &computepb.ResourcePolicyList{Items: items, NextPageToken: next}
		},
	})
	e.handle("GET "+project+"global/networkProfiles/{name}", "compute.networkProfiles.get", func(r request) (proto.Message, *Fault) {
		if name := r.PathValue("name"); isRoCEProfile(name) {
			return &computepb.NetworkProfile{Name: &name}, nil
		}
		return nil, notFound(r.URL.Path)
	})
	for scope, method := range map[string]string{"global": "compute.globalOperations.get", regional: "compute.regionOperations.get"} {
		e.handle("GET "+project+scope+"/operations/{name}", method, func(r request) (proto.Message, *Fault) {
			// An operation is found only in its own scope.
			if op := e.computeOps[r.PathValue("name")]; op.GetSelfLink() == computeLink(scope+"/operations/"+r.PathValue("name")) {
				return op, nil
			}
			return nil, notFound(r.URL.Path)
		})
	}
}

func route[R resource](e *Emulator, c collection[R]) {
	path, method := "/compute/v1/projects/{project}/"+c.path, "compute."+lastElement(c.path)
	e.handle("GET "+path, method+".list", func(r request) (proto.Message, *Fault) {
		names := slices.Sorted(maps.Keys(c.items()))
		start, _ := slices.BinarySearch(names, r.FormValue("pageToken"))
		var page []R
		for _, name := range names[start:] {
			if len(page) == pageSize {
				return c.list(page, &name), nil
			}
			page = append(page, c.items()[name])
		}
		return c.list(page, nil), nil
	})
	e.handle("GET "+path+"/{name}", method+".get", func(r request) (proto.Message, *Fault) {
		if item, ok := c.items()[r.PathValue("name")]; ok {
			return item, nil
		}
		return nil, notFound(r.URL.Path)
	})
	e.handle("POST "+path, method+".insert", func(r request) (proto.Message, *Fault) {
		item := c.new()
		if fault := r.decode(item); fault != nil {
			return nil, fault
		}
		name := item.GetName()
		if _, exists := c.items()[name]; exists {
			return nil, alreadyExists(c.path + "/" + name)
		}
		if !namePattern.MatchString(name) {
			return nil, invalid("Invalid value for field 'resource.name': '%s'.", name)
		}
		if fault := c.admit(item); fault != nil {
			return nil, fault
		}
		// It can be read at once, though it is not ready until its operation is done.
		c.items()[name] = item
		return e.beginCompute(r, c.path, name, func(failed bool) {
			if failed {
				delete(c.items(), name)
			}
		}), nil
	})
	e.handle("DELETE "+path+"/{name}", method+".delete", func(r request) (proto.Message, *Fault) {
		name := r.PathValue("name")
		if _, exists := c.items()[name]; !exists {
			return nil, notFound(r.URL.Path)
		}
		if e.isChanging(c.path + "/" + name) {
			return nil, NotReady()
		}
		if user := c.user(name); user != "" {
			return nil, inUse(name, user)
		}
		return e.beginCompute(r, c.path, name, func(failed bool) {
			if !failed {
				delete(c.items(), name)
			}
		}), nil
	})
}

func (e *Emulator) beginCompute(r request, collectionPath, name string, finish func(failed bool)) *computepb.Operation {
	id := len(e.computeOps) + 1
	scope := collectionPath[:len(collectionPath)-len(lastElement(collectionPath))]
	op := &computepb.Operation{
		Id: new(uint64(id)), Name: new("operation-" + strconv.Itoa(id)), Status: computepb.Operation_RUNNING.Enum(),
		SelfLink: new(computeLink(fmt.Sprintf("%soperations/operation-%d", scope, id))), TargetLink: new(computeLink(collectionPath + "/" + name)),
	}
	e.computeOps[op.GetName()] = op
	e.begin(collectionPath+"/"+name, func() {
		op.Status = computepb.Operation_DONE.Enum()
		if f := r.fault; f != nil {
			op.HttpErrorStatusCode, op.HttpErrorMessage = new(int32(f.status)), new(http.StatusText(f.status))
			op.Error = &computepb.Error{Errors: []*computepb.Errors{{Code: new(cmp.Or(f.code, "ERROR")), Message: &f.message}}}
		}
		finish(r.fault != nil)
	})
	return op
}
