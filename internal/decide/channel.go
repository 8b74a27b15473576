package decide

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	channelClaim = "gpudirect-compute-domain-channel"
	// domainPrefix, with a job's name, names its ComputeDomain and the template of that one's channel. Wired pods refer
	// to it, so it must not change.
	domainPrefix = "gpudirect-domain-"

	fixOwnDomain = "create a ComputeDomain and name its channel's template in the annotation " + v1alpha1.ComputeDomainChannelAnnotation
)

var channelPattern = regexp.MustCompile(`channel|domain|imex|nvl`)

// Channel is a pod's way to other nodes by NVLink.
type Channel struct {
	// Claim is nil for a pod that gets none.
	Claim *corev1.PodResourceClaim
	// Domain is the job's, if that is ours to make.
	Domain *facts.ComputeDomain
	// Unavailable is set if the pod's job would get a domain, and the cluster can give it none.
	Unavailable bool
}

// chooseChannel takes the user's own ComputeDomain, or else gives the pod's job one.
func chooseChannel(t *target) Choice[Channel] {
	switch own, hasOwn := list.Find(t.pod.Spec.ResourceClaims, t.isChannelClaim); {
	case !t.machine.ComputeDomain:
		if t.channel != "" {
			t.warn(finding.ComputeDomainIgnored.Cause("%s has no NVLink between nodes, so the annotation %s has no effect", t.machine.Name, v1alpha1.ComputeDomainChannelAnnotation).Fix("remove it"))
		}
		return Choice[Channel]{}
	case t.channel != "":
		claim := t.claimFromTemplate(t.channel, channelClaim)
		if _, exists := facts.FindClaim(t.cluster, claim); t.cluster.Complete && !exists {
			t.warn(finding.ComputeDomainMissing.Cause("there is no ResourceClaimTemplate %s yet, and the pod waits for it", t.channel).
				Fix("NVIDIA's DRA driver makes it from a ComputeDomain that names it"))
		}
		return Choice[Channel]{Channel{Claim: &claim}, Reason{FromPod, "the pod names its ComputeDomain's channel", v1alpha1.ComputeDomainChannelAnnotation}}
	case hasOwn:
		if _, known := summarizeClaim(t.cluster, own); !known && !channelPattern.MatchString(own.Name+" "+facts.TemplateName(own)) {
			t.warn(finding.ClaimAssumed.Cause("claim %s comes from %s, which cannot be seen, and was taken for a ComputeDomain's channel", text.Quote(own.Name), describeClaimSource(own)).
				Fix("if it is for something else, create that first, or give it to the command with the pod"))
		}
		return Choice[Channel]{Channel{Claim: &own}, Reason{FromPod, "the pod claims a channel itself", own.Name}}
	case isFalse(t.computeDomain):
		return Choice[Channel]{Reason: Reason{FromPod, "the pod wants no ComputeDomain", v1alpha1.ComputeDomainAnnotation}}
	}
	meta, isJob := domainOfJob(t)
	if !isJob {
		t.warn(finding.ComputeDomainMissing.Cause("on %s, NVLink between nodes needs a ComputeDomain, and this pod claims none", t.machine.Name).
			Fix("name its channel's template in the annotation %s", v1alpha1.ComputeDomainChannelAnnotation))
		return Choice[Channel]{Reason: Reason{FromPod, "the pod is of no job that could own a ComputeDomain", ""}}
	}
	reason, available := reasonForDomain(t)
	if !available {
		return Choice[Channel]{Channel{Unavailable: true}, reason}
	}
	return Choice[Channel]{Channel{Claim: new(t.claimFromTemplate(meta.Name, channelClaim)), Domain: facts.NewComputeDomain(meta)}, reason}
}

// isChannelClaim gives a claim whose template cannot be seen the benefit of the doubt, since the driver makes that only later.
func (r *request) isChannelClaim(claim corev1.PodResourceClaim) bool {
	if summary, known := summarizeClaim(r.cluster, claim); known {
		return summary.fromNVIDIA && summary.nics == 0 && summary.gpus == facts.ClaimedGPUs{}
	}
	return r.isUsedByGPUContainer(claim) && !r.isNICClaim(claim)
}

// domainOfJob names the domain that all the pods of a job share. A workload in a manifest has no UID yet, and so cannot own it.
func domainOfJob(t *target) (meta metav1.ObjectMeta, isJob bool) {
	meta = metav1.ObjectMeta{Namespace: t.cluster.Namespace, Name: domainPrefix + t.cluster.Workload}
	switch job := facts.JobOf(t.pod.ObjectMeta()); {
	case t.cluster.Workload == "":
		meta.Name, meta.OwnerReferences = domainPrefix+job.ObjectName(), []metav1.OwnerReference{job.Owner}
		return meta, job.Key != "" && job.Owner.UID != ""
	case len(validation.IsDNS1123Label(meta.Name)) > 0:
		meta.Name = domainPrefix + text.Digest(t.cluster.Workload, 16)
	}
	return meta, true
}

// reasonForDomain says why the pod's job gets a ComputeDomain, or warns that it gets none. One pod does not tell its
// job's size, so the driver must take a domain that gives none.
func reasonForDomain(t *target) (_ Reason, available bool) {
	off := func(reason Reason, cause, fix string) (Reason, bool) {
		t.warn(finding.NVLinkOff.Cause("NVLink between nodes is off, since %s", cause).Fix("%s, or %s", fix, fixOwnDomain))
		return reason, false
	}
	drivers := list.Filter(t.cluster.DaemonSets, func(ds facts.DaemonSet) bool { return facts.DomainDriverOf(ds) != nil && ds.MayRunOn(t.machine) })
	followed := list.Filter(drivers, func(ds facts.DaemonSet) bool { return slices.Contains(t.table.DRADriverNamespaces, ds.Namespace) })
	for _, ds := range followed {
		switch driver, needsSize := facts.DomainDriverOf(ds), (Reason{FromDriver, "NVIDIA's DRA driver may need the job's size", ds.String()}); {
		case !t.table.CreateComputeDomains:
		case !driver.HasDNSNamesFeatureGate():
			return off(needsSize, "the tag of NVIDIA's DRA driver in DaemonSet "+ds.String()+" is "+text.Quote(driver.Tag), "ask an admin for v25.8.0, v0.4.0 or a later release")
		case driver.GateOff:
			return off(needsSize, "NVIDIA's DRA driver in DaemonSet "+ds.String()+" has the gate "+facts.DNSNamesFeatureGate+" off", "ask an admin to turn it on")
		}
	}
	noDriver := Reason{FromDriver, "NVIDIA's DRA driver is not seen", ""}
	switch {
	case !t.table.CreateComputeDomains:
		return off(Reason{FromTable, "the admin has turned ComputeDomains off", "createComputeDomains"}, "the machine table has createComputeDomains: false", "ask an admin to change that")
	case len(followed) == 0 && len(drivers) > 0:
		return off(noDriver, "NVIDIA's DRA driver is in namespace "+drivers[0].Namespace, "ask an admin to add that to draDriverNamespaces in the machine table")
	case len(followed) == 0 && t.cluster.Complete:
		return off(noDriver, "NVIDIA's DRA driver is not seen for "+t.machine.Name+" nodes", "ask an admin to install it")
	case t.cluster.DomainObstacle != "":
		return off(Reason{FromDriver, "no ComputeDomain can be created", ""}, "no ComputeDomain can be created: "+t.cluster.DomainObstacle, "ask an admin to check the charts of NVIDIA's DRA driver and of gpudirect")
	case slices.ContainsFunc(t.cluster.JobChoices, func(job v1alpha1.JobChoice) bool { return job.NVLinkOff }):
		return off(Reason{FromJob, "the job's first pod got none", ""}, "the job's first pod got no ComputeDomain", "delete the job and create it again")
	case len(followed) == 0:
		t.warn(finding.DRADriverAssumed.Cause("the job gets a ComputeDomain with numNodes: 0, which needs NVIDIA's DRA driver v25.8.0, v0.4.0 or later").
			Fix("see the cluster's with --cluster, or for an earlier driver %s", fixOwnDomain))
		return Reason{FromTable, "the machine has NVLink between nodes", ""}, true
	}
	return Reason{FromDriver, "NVIDIA's DRA driver takes a domain of any size", followed[0].String()}, true
}
