package decide

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Settings are a pod's annotations, parsed. A *bool is nil if the pod does not say.
type Settings struct {
	// namedMachine is the machine-type annotation's machine, and namedType is how it was spelt.
	namedMachine                        *machineconfig.Machine
	namedType                           string
	poolName, releaseName, channel      string
	networks, extraLibraryPath          []string
	pluginSource                        PluginSource
	dranet, pinTransport, waitForPlugin *bool
	computeDomain                       *bool

	SkipEnv          []string
	AllowEnvMismatch bool
	Privileged       *bool
	Sidecar          corev1.ResourceRequirements
}

// Skips reports whether the pod wants a variable left alone.
func (s *Settings) Skips(name string) bool {
	return len(s.SkipEnv) > 0 && slices.Contains(s.SkipEnv, strings.ToUpper(name))
}

func (s *Settings) parse(annotations map[string]string, table *machineconfig.Table) *finding.Finding {
	for _, key := range append(v1alpha1.PodAnnotations(), v1alpha1.LegacyNetworksAnnotation) {
		value, ok := annotations[key]
		if !ok {
			continue
		}
		if len(value) > facts.MaxAnnotation {
			return finding.TooLarge.Cause("annotation %s is over %d KiB", key, facts.MaxAnnotation>>10).Fix("shorten it")
		}
		if refusal := s.set(key, value, table); refusal != nil {
			refusal.Cause = "annotation " + key + ": " + refusal.Cause
			return refusal
		}
	}
	return nil
}

var invalid = finding.InvalidValue.Cause

func (s *Settings) set(key, value string, table *machineconfig.Table) (refusal *finding.Finding) {
	switch word := text.Clip(text.Normalize(value)); key {
	case v1alpha1.MachineTypeAnnotation:
		var err error
		if s.namedMachine, err = table.Machine(word); err != nil {
			return invalid("no machine %q is in the table", word).Fix("%s", text.Suggest(word, table.MachineNames()))
		}
		s.namedType = word
	case v1alpha1.PoolAnnotation:
		if s.poolName = word; word == "" {
			return invalid("is empty").Fix("name a GPUPool or remove it")
		}
	case v1alpha1.ReleaseAnnotation:
		if s.releaseName = word; word == "" {
			return invalid("is empty").Fix("give a plugin's tag, such as v1.0.15, or remove it")
		}
	case v1alpha1.PluginAnnotation:
		known := []string{string(PluginOnNode), string(PluginInPod), string(PluginDelivered)}
		if s.pluginSource = PluginSource(word); !slices.Contains(known, word) {
			return invalid("%s is not where a plugin comes from", text.Quote(value)).Fix("%s The values are %s", text.Suggest(word, known), strings.Join(known, ", "))
		}
	case v1alpha1.ComputeDomainChannelAnnotation:
		if s.channel = text.Normalize(value); !facts.IsObjectName(s.channel) {
			return invalid("%s is not a name", text.Quote(value)).Fix("give the one in your ComputeDomain's spec.channel.resourceClaimTemplate")
		}
	case v1alpha1.NetworksAnnotation, v1alpha1.LegacyNetworksAnnotation:
		earlier := s.networks
		if s.networks, refusal = parseNetworks(value); refusal == nil && earlier != nil && !slices.Equal(earlier, s.networks) {
			return invalid("differs from %s", v1alpha1.NetworksAnnotation).Fix("remove one of them")
		}
	case v1alpha1.SkipEnvAnnotation:
		s.SkipEnv = splitList(strings.ToUpper(value), ",")
	case v1alpha1.ExtraLibraryPathAnnotation:
		s.extraLibraryPath, refusal = parseDirectories(value)
	case v1alpha1.DRANETAnnotation:
		s.dranet, refusal = parseBool(value)
	case v1alpha1.ComputeDomainAnnotation:
		s.computeDomain, refusal = parseBool(value)
	case v1alpha1.PinTransportAnnotation:
		s.pinTransport, refusal = parseBool(value)
	case v1alpha1.WaitForPluginAnnotation:
		s.waitForPlugin, refusal = parseBool(value)
	case v1alpha1.PrivilegedAnnotation:
		s.Privileged, refusal = parseBool(value)
	case v1alpha1.AllowEnvMismatchAnnotation:
		s.AllowEnvMismatch = word == "true"
		_, refusal = parseBool(value)
	case v1alpha1.SidecarRequestsAnnotation:
		s.Sidecar.Requests, refusal = parseResources(value)
	case v1alpha1.SidecarLimitsAnnotation:
		s.Sidecar.Limits, refusal = parseResources(value)
	}
	return refusal
}

func parseBool(value string) (*bool, *finding.Finding) {
	word := text.Normalize(value)
	if word != "true" && word != "false" {
		return nil, invalid(`%s is neither "true" nor "false"`, text.Quote(value)).Fix("write one of those")
	}
	return new(word == "true"), nil
}

func parseDirectories(value string) (dirs []string, _ *finding.Finding) {
	for _, dir := range splitList(value, ":,") {
		if !path.IsAbs(dir) || strings.Contains(dir, "$") {
			return nil, invalid("%s is not an absolute path without variables", text.Quote(dir)).Fix("write something like /opt/nccl/lib:/opt/ucx/lib")
		}
		dirs = append(dirs, path.Clean(dir))
	}
	return dirs, nil
}

func parseResources(value string) (corev1.ResourceList, *finding.Finding) {
	known := machineconfig.SidecarResources()
	amounts := corev1.ResourceList{}
	for _, item := range splitList(value, ",") {
		name, amount, _ := strings.Cut(item, "=")
		name, amount = text.Normalize(name), strings.TrimSpace(amount)
		if !slices.Contains(known, name) {
			return nil, invalid("%s is not a resource", text.Quote(name)).Fix("%s Write a list such as cpu=1,memory=2Gi", text.Suggest(name, known))
		}
		quantity, err := text.ParseQuantity(amount)
		if err != nil || quantity.IsZero() {
			return nil, invalid("%s is not an amount of %s", text.Quote(amount), name).Fix("write a list such as cpu=500m,memory=2Gi")
		}
		amounts[corev1.ResourceName(name)] = quantity
	}
	return amounts, nil
}

// maxNetworks is far above any machine's NICs. It stops a range from expanding without bound.
const maxNetworks = 64

var rangePattern = regexp.MustCompile(`^(.*)\[\s*(\d{1,9})\s*-\s*(\d{1,9})\s*\](.*)$`)

func parseNetworks(value string) (names []string, _ *finding.Finding) {
	for _, item := range splitList(strings.ToLower(value), ",") {
		expanded := expandRange(item)
		if expanded == nil {
			return nil, invalid("%s must count upwards", text.Quote(item)).Fix("give one Network for each GPU NIC, as in vpc-[1-8]")
		}
		for _, name := range expanded {
			switch {
			case !facts.IsObjectName(name):
				return nil, invalid("%s is not a Network's name", text.Quote(name)).Fix("write a range such as vpc-[1-8], or a list such as a,b,c,d")
			case name == facts.PodInterface.Network || slices.Contains(names, name):
				return nil, invalid("%q is taken", name).Fix("list only the GPU NICs, each with a Network of its own")
			case len(names) == maxNetworks:
				return nil, invalid("lists more Networks than any machine has NICs").Fix("give one for each GPU NIC")
			}
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, invalid("is empty").Fix("write a range such as vpc-[1-8], or remove it")
	}
	return names, nil
}

// expandRange turns net-[08-10] into net-08, net-09 and net-10. It returns nil for a range that is backwards or too long.
func expandRange(item string) (names []string) {
	parts := rangePattern.FindStringSubmatch(item)
	if parts == nil {
		return []string{item}
	}
	// The pattern admits only numbers that fit.
	first, _ := strconv.Atoi(parts[2])
	last, _ := strconv.Atoi(parts[3])
	for n := first; n <= last && last-first < maxNetworks; n++ {
		names = append(names, fmt.Sprintf("%s%0*d%s", parts[1], len(parts[2]), n, parts[4]))
	}
	return names
}

// splitList also splits at a line break, and drops blank items.
func splitList(value, separators string) (items []string) {
	for item := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == '\n' || strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
