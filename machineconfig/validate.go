package machineconfig

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig/internal/overlay"
)

var (
	stackNames = []string{"tcpx", "tcpxo", "rdma"}
	capacities = []string{"OnDemand", "Spot", "Reservation", "FlexStart", "Queued"}

	repositoryPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*$`)
	tagPattern        = regexp.MustCompile(`^\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?$`)
	interfacePattern  = regexp.MustCompile(`\beth(\d+)\b`)
	capabilityPattern = regexp.MustCompile(`^[A-Z][A-Z_]*$`)
)

// validator collects everything that is wrong with a table, so that one run shows it all.
type validator struct {
	table *Table
	file  *overlay.File
	errs  []error
}

func validate(t *Table, file *overlay.File) error {
	v := &validator{table: t, file: file}
	if t.DefaultMachine != "" {
		_, err := t.Machine(t.DefaultMachine)
		v.require(err == nil, overlay.Path{"defaultMachine"}, "%v", err)
	}
	for _, from := range list.SortedKeys(t.RegistryMirrors) {
		v.repository(overlay.Path{"registryMirrors", from}, from)
		v.repository(overlay.Path{"registryMirrors", from}, t.RegistryMirrors[from])
	}
	if t.DefaultPlugin != "" {
		v.oneOf(overlay.Path{"defaultPlugin"}, t.DefaultPlugin, "a default for the plugin", []string{"node", "deliver"})
	}
	v.require(t.PluginWaitSeconds >= 0, overlay.Path{"pluginWaitSeconds"}, "must be a number of seconds, or 0 for no wait")
	for _, secret := range t.ImagePullSecrets {
		v.syntax(overlay.Path{"imagePullSecrets"}, secret, validation.IsDNS1123Subdomain)
	}
	for _, namespace := range t.InstallerNamespaces {
		v.syntax(overlay.Path{"installerNamespaces"}, namespace, validation.IsDNS1123Label)
	}
	for _, level := range t.TopologyLevels {
		v.syntax(overlay.Path{"topologyLevels"}, level, validation.IsQualifiedName)
	}
	owners := map[string]string{}
	for _, name := range list.SortedKeys(t.Machines) {
		at := overlay.Path{"machines", name}
		v.machine(at, t.Machines[name])
		v.uniqueNames(t.Machines[name], owners)
	}
	for _, name := range list.SortedKeys(t.Stacks) {
		v.stack(overlay.Path{"stacks", name}, t.Stacks[name])
	}
	return errors.Join(v.errs...)
}

func (v *validator) require(ok bool, at overlay.Path, format string, args ...any) bool {
	if !ok {
		v.errs = append(v.errs, v.file.Errorf(at, format, args...))
	}
	return ok
}

// syntax reports the first complaint of one of Kubernetes' name checks.
func (v *validator) syntax(at overlay.Path, value string, check func(string) []string) {
	if problems := check(value); len(problems) > 0 {
		v.require(false, at, "%q is not valid: %s", value, problems[0])
	}
}

func (v *validator) oneOf(at overlay.Path, value, what string, known []string) bool {
	return slices.Contains(known, value) || v.require(false, at, "%q is not %s; %s", value, what, text.Suggest(value, known))
}

// uniqueNames reports a clash at both ends, since only one of them may be in the admin's file.
func (v *validator) uniqueNames(m *Machine, owners map[string]string) {
	names := m.names()
	// With labels of its own, a machine can be some of another's nodes.
	if len(m.NodeSelector) == 0 {
		names = append(names, m.InstanceTypes...)
	}
	for _, name := range names {
		if other, taken := owners[name]; taken && other != m.Name {
			for _, machine := range []string{other, m.Name} {
				if at := (overlay.Path{"machines", machine}); v.file.Mentions(at) {
					v.require(false, at, "%q names both %s and %s; remove it from one", name, other, m.Name)
				}
			}
		}
		owners[name] = m.Name
	}
}

func (v *validator) machine(at overlay.Path, m *Machine) {
	v.syntax(at, m.Name, validation.IsDNS1123Subdomain)
	for _, alias := range m.Aliases {
		v.syntax(at.Child("aliases"), alias, validation.IsDNS1123Subdomain)
	}
	for _, instanceType := range m.InstanceTypes {
		v.syntax(at.Child("instanceTypes"), strings.Replace(instanceType, "*", "x", 1), validation.IsValidLabelValue)
	}
	if m.PluginImage != "" {
		v.repository(at.Child("pluginImage"), m.PluginImage)
	}
	v.syntax(at.Child("accelerator"), m.Accelerator, validation.IsValidLabelValue)
	for _, key := range list.SortedKeys(m.NodeSelector) {
		v.syntax(at.Child("nodeSelector", key), key, validation.IsQualifiedName)
		v.syntax(at.Child("nodeSelector", key), m.NodeSelector[key], validation.IsValidLabelValue)
		v.require(key != AcceleratorLabel && key != corev1.LabelInstanceTypeStable, at.Child("nodeSelector", key),
			"give this label as accelerator or instanceTypes")
	}
	v.require(len(m.Labels()) > 0, at, "nothing identifies its nodes; set accelerator on GKE, or nodeSelector elsewhere")
	v.require(m.Accelerator == "" || !v.file.Mentions(at.Child("basedOn")) || v.file.Mentions(at.Child("instanceTypes")), at,
		"set instanceTypes to its nodes' %s label, which basedOn does not copy", corev1.LabelInstanceTypeStable)
	v.require(m.GPUs > 0, at.Child("gpus"), "must be 1 or more: the GPUs in one node")
	if m.Topology.Level != "" {
		v.oneOf(at.Child("topology", "level"), m.Topology.Level, "one of topologyLevels", v.table.TopologyLevels)
	}
	v.env(at.Child("env"), m.Env)
	v.bandwidthTest(at.Child("bandwidth"), m.Bandwidth)
	for _, capacity := range m.Capacities {
		v.oneOf(at.Child("capacities"), capacity, "a capacity", capacities)
	}
	for _, minimum := range m.NodePool.GKEVersions {
		_, err := version.ParseSemantic(minimum)
		v.require(err == nil, at.Child("nodePool", "gkeVersions"), "%q is not a version such as 1.32.2-gke.1475000", minimum)
	}
	if m.Stack == "" {
		v.require(len(m.Env) == 0 || !v.file.Mentions(at.Child("env")), at.Child("env"),
			"would never be set: a machine with no stack gets scheduling only")
	} else if v.oneOf(at.Child("stack"), m.Stack, "a stack", list.SortedKeys(v.table.Stacks)) {
		v.machineStack(at, m, v.table.Stacks[m.Stack])
	}
}

func (v *validator) machineStack(at overlay.Path, m *Machine, s *Stack) {
	v.require(m.TimeSlices <= 1, at.Child("timeSlices"), "GPUDirect does not work on shared GPUs; set stack: null")
	v.require(m.NICs > 0, at.Child("nics"), "must be 1 or more on a machine with a stack")
	v.require(!m.DRANET || s.RoCE, at.Child("dranet"), "is known to work only for RDMA; remove it")
	v.require(len(m.Networks) == m.NICs || (m.DRANET && len(m.Networks) == 0), at.Child("networks"), "lists %d names for %d NICs; give one for each", len(m.Networks), m.NICs)
	for i, network := range m.Networks {
		v.syntax(at.Child("networks", strconv.Itoa(i)), network, validation.IsDNS1123Subdomain)
		v.require(slices.Index(m.Networks, network) == i && network != "default", at.Child("networks", strconv.Itoa(i)),
			"%q is taken; each NIC needs a Network of its own", network)
	}
	if m.OptionalNetwork != "" {
		v.syntax(at.Child("optionalNetwork"), m.OptionalNetwork, validation.IsDNS1123Subdomain)
		v.require(s.FirstInterface > 1, at.Child("optionalNetwork"), "would go on eth1, which %s uses for a GPU NIC; remove it", s.Name)
	}
	if m.DefaultRelease != "" {
		v.oneOf(at.Child("defaultRelease"), m.DefaultRelease, "a release of "+s.Name, list.SortedKeys(s.Releases))
	}
	if m.PinnedRelease != "" {
		v.oneOf(at.Child("pinnedRelease"), m.PinnedRelease, "a release of "+s.Name, list.SortedKeys(s.Releases))
	}
	for _, dir := range m.LibraryPath {
		v.absolute(at.Child("libraryPath"), dir)
	}
	v.capabilities(at.Child("capabilities"), m.Capabilities)
	for _, name := range m.OmitMounts {
		v.require(!v.file.Mentions(at.Child("omitMounts")) || slices.ContainsFunc(s.Mounts, func(mount Mount) bool { return mount.Name == name }),
			at.Child("omitMounts"), "%q is not among the mounts of %s; remove it", name, s.Name)
	}
	if release := s.DefaultReleaseOn(m); release != nil {
		v.machineVariables(at, m, s, release)
	}
}

// machineVariables catches overrides that would make every workload fail.
func (v *validator) machineVariables(at overlay.Path, m *Machine, s *Stack, r *Release) {
	variables := s.Variables(r, m)
	for _, name := range list.SortedKeys(variables) {
		for _, match := range interfacePattern.FindAllStringSubmatch(variables[name], -1) {
			if n, _ := strconv.Atoi(match[1]); !v.require(n < s.FirstInterface+m.NICs, at.Child("nics"), "%s names %s, which a machine with %d NICs lacks; override it under env", name, match[0], m.NICs) {
				break
			}
		}
	}
	for _, name := range r.Enforced {
		for _, override := range []overlay.Path{at.Child("env", name), {"stacks", s.Name, "env", name}} {
			v.require(!v.file.Mentions(override), override,
				"the nodes' checker aborts on any change to this; if yours expects another value, set it under stacks.%s.releases.%s.env", s.Name, r.Name)
		}
	}
}

func (v *validator) stack(at overlay.Path, s *Stack) {
	if !v.oneOf(at, s.Name, "a stack", stackNames) {
		return
	}
	v.oneOf(at.Child("defaultRelease"), s.DefaultRelease, "a release of "+s.Name, list.SortedKeys(s.Releases))
	if s.PinnedRelease != "" {
		v.oneOf(at.Child("pinnedRelease"), s.PinnedRelease, "a release of "+s.Name, list.SortedKeys(s.Releases))
	}
	if s.DefaultMachine != "" && v.file.Mentions(at.Child("defaultMachine")) {
		m := v.table.Machines[s.DefaultMachine]
		v.require(m != nil && m.Stack == s.Name, at.Child("defaultMachine"), "must be the full name of a machine with this stack")
	}
	v.require(s.MTU > 0, at.Child("mtu"), "must be the MTU of the GPU NICs' VPCs, such as 8244")
	v.require(s.FirstInterface > 0, at.Child("firstInterface"), "must be 1 or more: eth0 is the pod's own network")
	for _, dir := range s.LibraryPath {
		v.absolute(at.Child("libraryPath"), dir)
	}
	v.absolute(at.Child("plugin", "nodeDirectory"), s.Plugin.NodeDirectory)
	v.absolute(at.Child("plugin", "podDirectory"), s.Plugin.PodDirectory)
	if s.Plugin.Image != "" {
		v.repository(at.Child("plugin", "image"), s.Plugin.Image)
	}
	v.mounts(at.Child("mounts"), s.Mounts)
	v.capabilities(at.Child("capabilities"), s.Capabilities)
	v.env(at.Child("env"), s.Env)
	v.bandwidthTest(at.Child("bandwidth"), s.Bandwidth)
	if s.Daemon != nil {
		v.daemon(at.Child("daemon"), s.Daemon)
	}
	for _, name := range list.SortedKeys(s.Releases) {
		v.release(at.Child("releases", name), s, s.Releases[name])
	}
}

func (v *validator) release(at overlay.Path, s *Stack, r *Release) {
	_, err := version.ParseGeneric(r.Name)
	v.require(err == nil && tagPattern.MatchString(r.Name), at, "a release is named by its plugin's tag, such as v1.0.15")
	v.env(at.Child("env"), r.Env)
	if s.Daemon != nil {
		v.require(tagPattern.MatchString(r.Daemon), at.Child("daemon"), "must be the daemon image's tag, such as v1.0.21")
		v.require(len(r.DaemonArgs) > 0, at, "has no daemonArgs; start from the release before it, as in basedOn: %s", s.DefaultRelease)
	}
	if r.HealthFile != "" {
		v.absolute(at.Child("healthFile"), r.HealthFile)
		v.require(s.Daemon != nil && s.Daemon.HealthVariable != "" && s.Daemon.StartupSeconds > 0, at.Child("healthFile"),
			"needs a daemon with healthVariable and startupSeconds")
	}
	variables := list.SortedKeys(s.Variables(r, &Machine{}))
	for _, name := range r.Enforced {
		if v.file.Mentions(at.Child("enforced")) {
			v.oneOf(at.Child("enforced"), name, "a variable of this release", variables)
		}
	}
}

func (v *validator) daemon(at overlay.Path, d *Daemon) {
	v.syntax(at.Child("name"), d.Name, validation.IsDNS1123Label)
	v.repository(at.Child("image"), d.Image)
	v.oneOf(at.Child("imagePullPolicy"), string(d.ImagePullPolicy), "a pull policy", []string{"Always", "IfNotPresent", "Never"})
	v.capabilities(at.Child("capabilities"), d.Capabilities)
	v.mounts(at.Child("mounts"), d.Mounts)
	for _, name := range list.SortedKeys(d.Env) {
		v.syntax(at.Child("env", name), name, validation.IsCIdentifier)
	}
	for _, device := range d.Devices {
		v.absolute(at.Child("devices"), device)
	}
	if d.Socket != nil {
		v.absolute(at.Child("socket", "directory"), d.Socket.Directory)
		v.syntax(at.Child("socket", "variable"), d.Socket.Variable, validation.IsCIdentifier)
	}
	v.resources(at.Child("requests"), d.Requests)
	v.resources(at.Child("limits"), d.Limits)
	v.resources(at.Child("guaranteed"), d.Guaranteed)
	v.require(!d.Guaranteed.Cpu().IsZero() && !d.Guaranteed.Memory().IsZero(), at.Child("guaranteed"), "needs both cpu and memory")
	for _, name := range list.SortedKeys(d.Requests) {
		request := d.Requests[name]
		limit, limited := d.Limits[name]
		v.require(!limited || request.Cmp(limit) <= 0, at.Child("requests", string(name)), "is above the limit of %s", &limit)
	}
}

func (v *validator) resources(at overlay.Path, amounts corev1.ResourceList) {
	for _, name := range list.SortedKeys(amounts) {
		v.oneOf(at.Child(string(name)), string(name), "a resource for the sidecar", SidecarResources())
	}
}

func (v *validator) env(at overlay.Path, env Env) {
	for _, name := range list.SortedKeys(env) {
		v.syntax(at.Child(name), name, validation.IsCIdentifier)
		v.require(name != "LD_LIBRARY_PATH", at.Child(name), "is merged with the pod's own; set the stack's libraryPath instead")
		v.require(env[name] == nil || !strings.Contains(*env[name], "$("), at.Child(name),
			"$(NAME) would not expand, since these variables come before the pod's; write the value out")
	}
}

func (v *validator) mounts(at overlay.Path, mounts []Mount) {
	for i, m := range mounts {
		at := at.Child(strconv.Itoa(i))
		v.syntax(at.Child("name"), m.Name, validation.IsDNS1123Label)
		v.require(len(m.Name) <= 48, at.Child("name"), "must be at most 48 characters, to leave room for a prefix")
		v.absolute(at.Child("hostPath"), m.HostPath)
		v.absolute(at.Child("mountPath"), m.MountPath)
		v.require(!m.ReadOnly || !m.MustWrite, at, "cannot be both readOnly and mustWrite")
		v.require(!slices.ContainsFunc(mounts[:i], func(o Mount) bool { return o.MountPath == m.MountPath }), at.Child("mountPath"),
			"%s is mounted twice", m.MountPath)
	}
}

func (v *validator) capabilities(at overlay.Path, capabilities []corev1.Capability) {
	for _, c := range capabilities {
		v.require(capabilityPattern.MatchString(string(c)), at, "%q is not a capability such as IPC_LOCK", c)
	}
}

func (v *validator) absolute(at overlay.Path, p string) {
	v.require(path.IsAbs(p) && path.Clean(p) == p && !strings.Contains(p, ":"), at, "%q must be an absolute path with no colon or trailing slash", p)
}

func (v *validator) repository(at overlay.Path, name string) {
	v.require(repositoryPattern.MatchString(name), at, "%q must look like registry.example.com/path, with no scheme, tag or trailing slash", name)
}
