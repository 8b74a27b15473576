package facts

import (
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Mode is a value of the inject key. Those with no constant are the names of stacks.
type Mode string

// The modes that name no stack.
const (
	Auto     Mode = "auto"
	Schedule Mode = "schedule"
	Env      Mode = "env"
	Off      Mode = "off"
	// Audit is for a namespace only.
	Audit Mode = "audit"
)

// NICs is the RDMA stack with no NCCL settings.
const NICs Mode = "nics"

// NamespaceLabel names the key of a namespace in a message.
const NamespaceLabel = "the namespace's label " + v1alpha1.InjectKey

// A pod can say all of these but the last.
var modeWords = []string{"auto", "tcpx", "tcpxo", "rdma", string(NICs), "schedule", "env", "off", "true", "false", string(Audit)}

// PodModes returns the values that a pod can give the inject key.
func PodModes() []string { return slices.Clone(modeWords[:len(modeWords)-1]) }

// IsStack reports whether the mode names a GPUDirect stack.
func (m Mode) IsStack() bool { return !slices.Contains([]Mode{"", Auto, Schedule, Env, Off, Audit}, m) }

// Stack returns the name of the stack that such a mode asks for.
func (m Mode) Stack() string {
	if m == NICs {
		return "rdma"
	}
	return string(m)
}

// ParseMode reads a pod's value of the inject key. Where says which key it is.
func ParseMode(where, value string) (Mode, *finding.Finding) {
	if text.Normalize(value) == string(Audit) {
		return "", finding.InvalidValue.Cause("%s: audit is a mode for a namespace", where).Fix("label the namespace, or try the manifest with `gpudirect explain --opt-in auto -f FILE`")
	}
	return parseMode(where, value, modeWords[:len(modeWords)-1])
}

// NamespaceMode reads the label of a namespace, which is off if it has none.
func NamespaceMode(labels map[string]string) (Mode, *finding.Finding) {
	if value, labelled := labels[v1alpha1.InjectKey]; labelled {
		return parseMode(NamespaceLabel, value, modeWords)
	}
	return Off, nil
}

func parseMode(where, value string, known []string) (Mode, *finding.Finding) {
	switch word := text.Normalize(value); {
	case word == "true":
		return Auto, nil
	case word == "false":
		return Off, nil
	case slices.Contains(known, word):
		return Mode(word), nil
	}
	return "", finding.InvalidValue.Cause("%s: %s is not a mode", where, text.Quote(value)).
		Fix("%s The modes are auto, tcpx, tcpxo, rdma, nics, schedule, env and off", text.Suggest(value, known))
}

// OwnMode returns the mode that a pod itself asks for and the key that says so, or "" if it is silent.
func OwnMode(p *Pod) (chosen Mode, by string, _ *finding.Finding) {
	meta := Meta(p)
	for _, source := range []struct {
		where, key string
		values     map[string]string
	}{
		{"annotation " + v1alpha1.InjectKey, v1alpha1.InjectKey, meta.Annotations},
		{"label " + v1alpha1.InjectKey, v1alpha1.InjectKey, meta.Labels},
		{"label " + v1alpha1.LegacyInjectLabel, v1alpha1.LegacyInjectLabel, meta.Labels},
	} {
		value, ok := source.values[source.key]
		if !ok {
			continue
		}
		switch m, refusal := ParseMode(source.where, value); {
		case refusal != nil:
			return "", "", refusal
		case chosen == "" || (chosen == Auto && m.IsStack()):
			chosen, by = m, source.where
		case m != chosen && (m != Auto || !chosen.IsStack()):
			return "", "", finding.InvalidValue.Cause("%s says %s, but %s says %s", by, chosen, source.where, m).Fix("remove one of them")
		}
	}
	for _, key := range []string{v1alpha1.MachineTypeAnnotation, v1alpha1.PoolAnnotation} {
		if _, named := meta.Annotations[key]; named && chosen == "" {
			return Auto, "annotation " + key, nil
		}
	}
	return chosen, by, nil
}

// DefersToNamespace reports whether the namespace's label decides for this pod: it requests a GPU or has a resource claim, and
// opts neither in nor out.
func (p *Pod) DefersToNamespace() bool {
	m, _, refusal := OwnMode(p)
	return m == "" && refusal == nil && MayUseGPUs(p)
}
