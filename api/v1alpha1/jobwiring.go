package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaxJobChoices is the most that one JobWiring holds.
const MaxJobChoices = 32

// JobWiring is the webhook's record of how a job's first pods were wired, so that its other pods get the same.
// It is named after the job's UID, and goes when the job does.
//
// +kubebuilder:object:root=true
// +kubebuilder:metadata:labels="app.kubernetes.io/name=gpudirect"
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=`.metadata.ownerReferences[0].kind`
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=`.metadata.ownerReferences[0].name`
// +kubebuilder:printcolumn:name=Machine,type=string,JSONPath=`.spec.choices[-1:].machine`
// +kubebuilder:printcolumn:name=Stack,type=string,JSONPath=`.spec.choices[-1:].stack`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.spec.choices[-1:].pool`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type JobWiring struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec JobWiringSpec `json:"spec"`
}

// JobWiringSpec is written by the webhook alone.
type JobWiringSpec struct {
	// PodSelector is a label selector that the job's pods match, if they are known to share a label.
	// +kubebuilder:validation:MaxLength=512
	PodSelector string `json:"podSelector,omitempty"`
	// Choices are in the order in which they were made. A job has several if its templates ask for different things.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Choices []RecordedChoice `json:"choices,omitempty"`
}

// RecordedChoice is a JobChoice with the pods that it binds.
type RecordedChoice struct {
	JobChoice `json:",inline"`
	// Attempt is a JobSet's restart attempt, or the revision of a StatefulSet or LeaderWorkerSet. Pods of another choose afresh.
	// +kubebuilder:validation:MaxLength=63
	Attempt string `json:"attempt,omitempty"`
	// Time is when the choice was made.
	Time metav1.Time `json:"time"`
}

// ChoicesOf returns the choices that bind the pods of one attempt, the oldest first.
func (w *JobWiring) ChoicesOf(attempt string) (choices []JobChoice) {
	for _, c := range w.Spec.Choices {
		if c.Attempt == attempt {
			choices = append(choices, c.JobChoice)
		}
	}
	return choices
}

// JobWiringList is a list of JobWirings.
//
// +kubebuilder:object:root=true
type JobWiringList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []JobWiring `json:"items"`
}

// JobChoice is what the first pod of a job was wired for, and what its other pods then get.
type JobChoice struct {
	Machine string `json:"machine"`
	// Stack is tcpx, tcpxo, rdma, nics, schedule or env.
	Stack string `json:"stack"`
	// Pool is the GPUPool, if there was one.
	Pool string `json:"pool,omitempty"`
	// Zone is that pool's, since another of its name may take its place.
	// +kubebuilder:validation:MaxLength=63
	Zone string `json:"zone,omitempty"`
	// Networks are those of the GPU NICs, in order, and GVNICNetwork is that of an RDMA machine's second gVNIC.
	// +listType=atomic
	Networks     []string `json:"networks,omitempty"`
	GVNICNetwork string   `json:"gvnicNetwork,omitempty"`
	// DRANET is set where the pod claimed its NICs.
	DRANET bool `json:"dranet,omitempty"`
	// NVLinkOff is set where the pod could not be given a ComputeDomain. The job's later pods then get none either.
	NVLinkOff bool `json:"nvlinkOff,omitempty"`
	// Placement is a digest of the pod's node selector and affinity. It tells the pods of one template from another's.
	Placement string `json:"placement,omitempty"`
}
