package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// viewDependentCodes are those of findings that may come only of not seeing the cluster.
var viewDependentCodes = []finding.Code{
	finding.AmbiguousMachine, finding.MachineAssumed, finding.NoPool, finding.NetworksAssumed, finding.ClaimAssumed, finding.JobWiringLost,
}

// explainPods describes the pods that exist, and for a template that has none, those that it would give.
func (e *explainer) explainPods(pods []corev1.Pod, jobChoices []v1alpha1.JobChoice) error {
	for _, f := range e.source.Findings {
		e.addFinding(f.Finding, "", f.Place.String()).Fatal = preview.IsFatal(f.Finding)
	}
	groups, err := e.groupPods(pods)
	if err != nil {
		return err
	}
	job := jobFacts(pods, jobChoices)
	isPastQueue := e.noNewPods || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return len(pod.Spec.SchedulingGates) == 0 })
	for _, t := range e.source.Pods {
		own := list.Filter(groups, func(g *podGroup) bool { return g.template == t })
		if len(own) == 0 && e.Kind == "Pod" && len(pods) > 0 {
			continue // The template is that of the owner's other pods.
		}
		cluster := t.Facts
		cluster.JobChoices, cluster.JobReleases = job.JobChoices, job.JobReleases
		newPod := t.Outcome
		if len(job.JobChoices)+len(job.JobReleases) > 0 {
			if newPod, err = t.OutcomeWith(cluster); err != nil {
				return err
			}
		}
		// A job with no pod at work is free to choose again.
		if newPod.Refused && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return isActive(&pod) }) {
			newPod = t.Outcome
		}
		e.addFindingsOf(t, newPod, isPastQueue)
		if len(own) == 0 {
			e.addWiring(t, e.predicted(t, newPod))
		}
		for _, g := range own {
			e.explainGroup(g, newPod)
		}
	}
	for _, g := range list.Filter(groups, func(g *podGroup) bool { return g.template == nil }) {
		e.explainGroup(g, preview.Outcome{})
	}
	return nil
}

// jobFacts returns what the webhook knows of the job that a new pod would join.
func jobFacts(pods []corev1.Pod, choices []v1alpha1.JobChoice) (job inject.Cluster) {
	jobs, releases := map[string]bool{}, map[string]bool{}
	for i, pod := range pods {
		if release := pod.Labels[v1alpha1.WiredForLabel]; release != "" && isActive(&pod) {
			jobs[facts.JobOf(&pods[i]).Key], releases[release] = true, true
		}
	}
	if job.JobChoices = choices; len(jobs) == 1 && !jobs[""] {
		job.JobReleases = list.SortedKeys(releases)
	}
	return job
}

func isActive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !facts.HasEnded(pod)
}

func (e *explainer) addFindingsOf(t *preview.Pod, newPod preview.Outcome, isPastQueue bool) {
	findings := newPod.Findings
	if e.report.addUnseen(t.ReadErr); !isPastQueue {
		if findings = slices.Concat(findings, t.Queuing.Findings); e.Options.Cluster != nil {
			e.report.addUnseen(t.Queuing.ReadErr)
		}
	}
	for _, f := range findings {
		affectsNoPod := e.noNewPods && f.Severity == finding.Refusal
		if !affectsNoPod && (t.ReadErr == nil || !slices.Contains(viewDependentCodes, f.Code)) {
			found := e.addFinding(f, e.roleOf(t), t.Where())
			found.Fatal = found.Fatal || newPod.IsFatal(f)
		}
	}
}

// addFinding places it by its line if it comes from a file, and else by its template's role.
func (e *explainer) addFinding(f finding.Finding, role, inFile string) *Finding {
	if e.Place == "" {
		inFile = strings.TrimSuffix(e.title+", "+role, ", ")
	}
	return e.report.addFinding(f, inFile)
}

func (e *explainer) roleOf(t *preview.Pod) string {
	if t == nil || len(e.source.Pods) == 1 {
		return ""
	}
	return cmp.Or(t.Role(), fmt.Sprint("template ", slices.Index(e.source.Pods, t)+1))
}

// addWiring joins a wiring to one that is the same.
func (e *explainer) addWiring(t *preview.Pod, w Wiring) {
	same, found := list.Find(e.Wirings, func(other *Wiring) bool {
		return other.State == w.State && other.Exist == w.Exist && other.Note == w.Note && slices.Equal(other.Choices, w.Choices)
	})
	if found {
		same.Pods += w.Pods
	} else {
		same, e.Wirings = &w, append(e.Wirings, &w)
	}
	if role := e.roleOf(t); role != "" && !slices.Contains(same.Templates, role) {
		same.Templates = append(same.Templates, role)
	}
}

func (e *explainer) predicted(t *preview.Pod, newPod preview.Outcome) Wiring {
	w := Wiring{State: Wired, Pods: int(t.Count())}
	switch dependsOnView := func(f finding.Finding) bool {
		return f.Severity == finding.Refusal && slices.Contains(viewDependentCodes, f.Code)
	}; {
	case t.ReadErr != nil && (slices.ContainsFunc(newPod.Findings, dependsOnView) || (t.LacksOptIn && !newPod.IsHandled())):
		w.State, w.Note = Unknown, "that depends on what could not be read"
		return w
	case newPod.Audit != nil:
		w.State, w.Note = Audited, "the namespace only audits, and this is what auto would choose"
	case newPod.Refused:
		w.State = Refused
	case !newPod.IsHandled():
		w.State, w.Note = LeftAlone, whyLeftAlone(t.GPUs, t.LacksOptIn)
		return w
	case t.ReadErr != nil:
		w.Note = "what could not be read may change this"
	}
	w.Choices = list.Map(newPod.Choices, func(c inject.Choice) Choice { return Choice{Choice: c} })
	return w
}

func whyLeftAlone(gpus int64, silent bool) string {
	switch {
	case gpus == 0:
		return "no GPU is requested"
	case silent:
		return "nothing opts in"
	}
	return "the mode is off"
}

func (e *explainer) explainGroup(g *podGroup, newPod preview.Outcome) {
	t, w := g.template, Wiring{State: Wired, Exist: true, Pods: g.count}
	if facts.Recorded(facts.Meta(g.pod).Annotations, "stack") != "" {
		w.Choices = e.recordedChoices(g, newPod)
		if newPod.Refused && !e.noNewPods && t.ReadErr == nil {
			w.Note = "a new one would be refused"
		} else if t != nil && t.IsLiveAndWired() {
			w.Note = "with no template to go by, most reasons and some findings are not known"
		}
		e.addWiring(t, w)
		return
	}
	mode, _, _ := facts.OwnMode(g.pod)
	w.State, w.Note = LeftAlone, whyLeftAlone(g.gpus, g.pod.DefersToNamespace())
	if t != nil && mode == "" {
		mode, _ = facts.NamespaceMode(t.Facts.NamespaceLabels)
	}
	if mode == facts.Env || (g.gpus > 0 && !slices.Contains([]facts.Mode{"", facts.Off, facts.Audit}, mode)) {
		w.Note = "the webhook did not see the opt-in"
		e.addFinding(*finding.AdmittedUnwired.Cause("pods that opt in have no wiring, so they were created before the opt-in or the webhook did not get them").
			Fix("run `gpudirect check` in their namespace, and then create them again"), e.roleOf(t), "").Fatal = true
	}
	e.addWiring(t, w)
	if newPod.IsHandled() {
		e.addWiring(t, e.predicted(t, newPod))
	}
}

// recordedChoices takes the values from the pods. A record holds no reasons, so a value has that for which it would be
// chosen today, if it would be.
func (e *explainer) recordedChoices(g *podGroup, newPod preview.Outcome) (choices []Choice) {
	recorded := recordedValues(g.pod, e.Options.Table)
	var newJob preview.Outcome
	t := g.template
	if t != nil {
		newJob = t.Outcome
	}
	forNewJob, forNewPod := e.valuesOf(newJob), e.valuesOf(newPod)
	// A pod that stands for itself would give our own additions as its reasons.
	isOwnTemplate := t != nil && t.IsLiveAndWired()
	canCompare := t != nil && t.ReadErr == nil && !isOwnTemplate
	reason := func(o preview.Outcome, name string) (inject.Choice, bool) {
		return list.Find(o.Choices, func(c inject.Choice) bool {
			return c.Name == name && (canCompare || name == "stack" || strings.HasPrefix(c.From, v1alpha1.Prefix) || c.Source == "Job" || (!isOwnTemplate && c.Source == "Pod"))
		})
	}
	agrees := canCompare
	for _, name := range recordedNames {
		c := Choice{Choice: inject.Choice{Name: name, Source: "Record", Why: "recorded on the pod"}}
		if why, found := reason(newJob, name); found && (forNewJob[name] == recorded[name] || why.Value == recorded[name]) {
			c.Choice = why
		} else if why, found := reason(newPod, name); found && forNewPod[name] == recorded[name] {
			c.Choice = why
		} else if recorded[name] == "" && (!canCompare || forNewPod[name]+forNewJob[name] == "") {
			continue
		}
		if canCompare && forNewPod != nil && forNewPod[name] != recorded[name] {
			c.NewPod, agrees = cmp.Or(forNewPod[name], "none"), false
		} else if canCompare && forNewJob != nil && forNewJob[name] != recorded[name] {
			c.NewJob, agrees = cmp.Or(forNewJob[name], "none"), false
		}
		if recorded[name] != "" || c.Value == "" {
			c.Value = cmp.Or(recorded[name], "none")
		}
		choices = append(choices, c)
	}
	if agrees && !newJob.Refused {
		// The choices that leave no record follow from those that do.
		choices = list.Map(newJob.Choices, func(c inject.Choice) Choice {
			c.Value = cmp.Or(recorded[c.Name], c.Value)
			return Choice{Choice: c}
		})
	}
	return choices
}

// valuesOf returns nil for a pod that is refused.
func (e *explainer) valuesOf(o preview.Outcome) map[string]string {
	if o.Wired == nil || o.Refused {
		return nil
	}
	return recordedValues(o.WiredFacts, e.Options.Table)
}
