package v1alpha1

// JobChoice is what the first pod of a job was wired for, and what its other pods then get.
type JobChoice struct {
	Machine string `json:"machine"`
	// Stack is tcpx, tcpxo, rdma, schedule or env.
	Stack string `json:"stack"`
	// Pool is the GPUPool, if there was one.
	Pool string `json:"pool,omitempty"`
	// Networks are those of the GPU NICs, in order, and GVNICNetwork is that of an RDMA machine's second gVNIC.
	// +listType=atomic
	Networks     []string `json:"networks,omitempty"`
	GVNICNetwork string   `json:"gvnicNetwork,omitempty"`
	// DRANET is set where the pod claimed its NICs.
	DRANET bool `json:"dranet,omitempty"`
	// Placement is a digest of the pod's node selector and affinity. It tells the pods of one template from another's.
	Placement string `json:"placement,omitempty"`
}
