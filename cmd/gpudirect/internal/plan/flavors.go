package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// kueueObject is the part of a ResourceFlavor or of a Topology that we fill in.
type kueueObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		NodeLabels   map[string]string   `json:"nodeLabels,omitempty"`
		Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
		TopologyName string              `json:"topologyName,omitempty"`
		Levels       []topologyLevel     `json:"levels,omitempty"`
	} `json:"spec"`
}

type topologyLevel struct {
	NodeLabel string `json:"nodeLabel"`
}

func newKueueObject(kind, name string) kueueObject {
	return kueueObject{TypeMeta: metav1.TypeMeta{APIVersion: kueue.Group + "/v1beta2", Kind: kind}, Metadata: metav1.ObjectMeta{Name: name}}
}

// nodeSet is the nodes of a GPUPool or of a ComputeClass.
type nodeSet struct {
	name        string
	machines    []*machineconfig.Machine
	labels      map[string]string
	tolerations []corev1.Toleration
}

// flavor places a queued pod as the webhook places any other.
func (n nodeSet) flavor() kueueObject {
	flavor := newKueueObject("ResourceFlavor", n.name)
	spec := &flavor.Spec
	for _, m := range n.machines {
		for _, taint := range m.Taints {
			if t := (corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}); !slices.Contains(spec.Tolerations, t) {
				spec.Tolerations = append(spec.Tolerations, t)
			}
		}
	}
	spec.NodeLabels, spec.Tolerations = n.labels, append(spec.Tolerations, n.tolerations...)
	return flavor
}

// ResourceFlavors returns, as YAML, a flavor for each GPUPool and ComputeClass among the documents. Where GPUDirect gains
// from it, a second names a Topology. The first cannot: Kueue lets nobody take that back, and it admits nothing until there are nodes.
func ResourceFlavors(documents []*manifest.Document, table *machineconfig.Table, cluster gke.Cluster) (string, error) {
	pools, poolsErr := poolNodes(documents, table, cluster)
	classes, classesErr := classNodes(documents, table)
	if err := errors.Join(poolsErr, classesErr); err != nil {
		return "", err
	}
	if len(pools)+len(classes) == 0 {
		return "", errors.New("the input has no GPUPool or ComputeClass; see manifests/examples/gpupool.yaml for one")
	}
	topology := newKueueObject("Topology", "gpudirect")
	for _, label := range table.TopologyLevels {
		topology.Spec.Levels = append(topology.Spec.Levels, topologyLevel{label})
	}
	var objects, aware []kueueObject
	for _, nodes := range slices.Concat(pools, classes) {
		flavor := nodes.flavor()
		objects = append(objects, flavor)
		if slices.ContainsFunc(nodes.machines, func(m *machineconfig.Machine) bool { return m.Topology.Level != "" }) {
			flavor.Metadata.Name, flavor.Spec.TopologyName = nodes.name+"-topology", topology.Metadata.Name
			aware = append(aware, flavor)
		}
	}
	if len(aware) > 0 {
		objects = append(append(objects, topology), aware...)
	}
	var texts []string
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		texts = append(texts, string(text))
	}
	return strings.Join(texts, "---\n"), nil
}

func poolNodes(documents []*manifest.Document, table *machineconfig.Table, cluster gke.Cluster) (sets []nodeSet, _ error) {
	pools, err := manifest.Pools(documents, table, cluster)
	if err != nil {
		return nil, err
	}
	for _, pool := range pools {
		p := pool.Plan
		m, err := table.Machine(p.Machine)
		if err != nil {
			return nil, err
		}
		labels := m.Labels()
		labels[corev1.LabelInstanceTypeStable] = p.Wiring.InstanceType
		maps.Copy(labels, p.Wiring.NodeSelector)
		sets = append(sets, nodeSet{p.Pool, []*machineconfig.Machine{m}, labels, p.Wiring.Tolerations})
	}
	return sets, nil
}

// classNodes selects each class alone, since GKE rejects a machine's labels beside one.
func classNodes(documents []*manifest.Document, table *machineconfig.Table) (sets []nodeSet, _ error) {
	for _, o := range manifest.Objects(documents) {
		if !o.Is(facts.ComputeClassKind.Group, facts.ComputeClassKind.Kind) {
			continue
		}
		object, err := manifest.Decode[unstructured.Unstructured](o)
		if err != nil {
			return nil, err
		}
		class, err := facts.ComputeClassOf(object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.Where(), err)
		}
		spec := facts.FindClass(&facts.Cluster{ComputeClasses: []facts.ComputeClass{class}}, class.Name)
		sets = append(sets, nodeSet{class.Name, decide.MachinesOf(spec, table), map[string]string{facts.ComputeClassLabel: class.Name}, []corev1.Toleration{
			{Key: facts.ComputeClassLabel, Operator: corev1.TolerationOpEqual, Value: class.Name, Effect: corev1.TaintEffectNoSchedule},
		}})
	}
	return sets, nil
}
