package facts

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// MaxAnnotation bounds an annotation that wiring takes apart.
const MaxAnnotation = 8 << 10

// CheckSize refuses a pod far beyond any real one. Wiring compares lists with one another, so with no bound one
// request could hold a core for minutes.
func CheckSize(p *Pod) *finding.Finding {
	spec := &p.Spec
	mounts, claims, rules := 0, len(spec.ResourceClaims), len(spec.NodeSelector)
	for _, list := range [][]ContainerSpec{spec.InitContainers, spec.Containers} {
		for i := range list {
			if mounts += len(list[i].VolumeMounts); list[i].Resources != nil {
				claims += len(list[i].Resources.Claims)
			}
		}
	}
	if required := spec.Affinity.NodeAffinity.Required; required != nil {
		for _, t := range required.NodeSelectorTerms {
			// The selector is part of every term.
			rules += len(spec.NodeSelector)
			for _, list := range [][]corev1.NodeSelectorRequirement{t.MatchExpressions, t.MatchFields} {
				for _, r := range list {
					rules += max(len(r.Values), 1)
				}
			}
		}
	}
	for _, size := range []struct {
		what        string
		have, limit int
	}{
		{"containers", len(spec.InitContainers) + len(spec.Containers), 250},
		{"volumes", len(spec.Volumes), 2000},
		{"volume mounts", mounts, 2000},
		{"resource claims", claims, 500},
		{"values in its node selector and affinity", rules, 20000},
	} {
		if size.have > size.limit {
			return finding.TooLarge.Cause("the pod has %d %s, and gpudirect wires at most %d", size.have, size.what, size.limit).Fix("use fewer, or wire it by hand")
		}
	}
	return nil
}

// containerList stops decoding early, since a container in memory is a hundred times its shortest text.
type containerList []ContainerSpec

func (l *containerList) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	const maxDecoded = 1000
	if decoder.PeekKind() != '[' {
		return json.UnmarshalDecode(decoder, (*[]ContainerSpec)(l))
	}
	_, err := decoder.ReadToken()
	for *l = (containerList{}); err == nil && decoder.PeekKind() != ']'; {
		if *l = append(*l, ContainerSpec{}); len(*l) > maxDecoded {
			return errors.New("there are over 1,000 containers")
		}
		err = json.UnmarshalDecode(decoder, &(*l)[len(*l)-1])
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}

// skipped is a value that is passed over whole, which is quicker than the decoder's own way with a field that it does not know.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// Resources is a container's, read with care.
type Resources struct{ corev1.ResourceRequirements }

// UnmarshalJSON is for every decoder but the webhook's.
func (r *Resources) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &r.ResourceRequirements, guardAmounts)
}

// UnmarshalJSONFrom is for the webhook's decoder, which then reads the text once.
func (r *Resources) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return json.UnmarshalDecode(decoder, &r.ResourceRequirements, amountParser)
}

var (
	amountParser   = json.WithUnmarshalers(json.UnmarshalFunc(parseAmount))
	guardAmounts   = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.MatchCaseInsensitiveNames(false), amountParser)
	errAbsurdValue = errors.New("the amount has too many digits")
)

func parseAmount(data []byte, amount *resource.Quantity) error {
	if text.IsHugeQuantity(data) {
		return errAbsurdValue
	}
	return amount.UnmarshalJSON(data)
}
